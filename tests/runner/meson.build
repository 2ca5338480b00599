unit_tests += {
  'runner/allotment': [runner],
  'runner/memory_pool': [runner],
  'runner/runner': [files_rig, runner],
  'runner/unpack': [sandbox_rig],
}
