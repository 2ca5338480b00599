unit_tests += {
  'emulator/built_in': [emulator_study, emulator_schedulers],
  'emulator/distribution': [emulator_model],
  'emulator/events': [emulator_model],
  'emulator/world': [emulator_schedulers],
}

foreach name : ['sweeps', 'traces']
  test(
    'emulator/' + name,
    find_program('bash'),
    args: files(name + '_test.sh'),
    env: test_env,
    depends: programs,
    timeout: 300,
    suite: 'system',
  )
endforeach
