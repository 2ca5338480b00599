unit_tests += {'keeper/awards': [testbed], 'keeper/seats': [testbed], 'keeper/stalls': [testbed]}
