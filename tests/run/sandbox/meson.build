# It runs inside sandboxes, where the sanitizers' own memory would be counted.
hoard = executable(
  'hoard',
  'hoard.c',
  dependencies: threads,
  override_options: ['b_sanitize=none'],
)
sandbox_rig = declare_dependency(sources: 'rig.c', dependencies: runner)
programs += hoard

unit_tests += {
  'run/sandbox/meter': [sandbox_rig],
  'run/sandbox/orders': [sandbox_rig],
  'run/sandbox/supervisor': [sandbox_rig],
  'run/sandbox/view': [sandbox_rig],
}
