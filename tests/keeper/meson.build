unit_tests += {
  'keeper/awards': [testbed],
  'keeper/locality': [testbed],
  'keeper/seats': [testbed],
  'keeper/stalls': [testbed],
  'keeper/transfers': [testbed],
}
