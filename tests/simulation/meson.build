testbed = declare_dependency(
  link_with: static_library(
    'testbed',
    files('addition_audit.c', 'audit.c', 'checkpoint_audit.c', 'failover_audit.c', 'input_audit.c', 'queue_audit.c', 'scripted_workflow.c', 'testbed.c', 'workflow_audit.c'),
    dependencies: emulator_virtual,
  ),
  dependencies: emulator_virtual,
)
unit_tests += {
  'simulation/driver': [testbed],
  'simulation/queueing': [emulator_schedulers],
  'simulation/swarm': [testbed],
}

simulate = executable('simulate', 'simulate.c', 'encounters.c', 'failovers.c', 'tampering.c', dependencies: testbed)
# A sanitizer makes each seed several times slower.
seeds = get_option('b_sanitize') == 'none' ? '250' : '80'
test('simulation/faults', simulate, args: [seeds], timeout: 180, suite: 'unit')
# In this seed a standby takes over with released tasks whose ends it has not copied.
test('simulation/lagging_standby', simulate, args: ['1', '4205'], suite: 'unit')
# In this one a keeper learns that it is out of date while tasks have seats.
test('simulation/doubt_at_work', simulate, args: ['1', '8741'], suite: 'unit')
test(
  'simulation/figures',
  find_program('bash'),
  args: files('figures_test.sh'),
  env: test_env,
  depends: programs,
  timeout: 300,
  suite: 'system',
)
