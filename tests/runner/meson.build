unit_tests += {
  'runner/allotment': [runner],
  'runner/unpack': [sandbox_rig],
}
