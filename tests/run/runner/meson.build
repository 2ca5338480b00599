unit_tests += {
  'run/runner/allocation': [runner],
  'run/runner/memory_pool': [runner],
  'run/runner/runner': [files_rig, runner],
  'run/runner/unpack': [sandbox_rig],
}
