unit_tests += {'keeper/awards': [testbed], 'keeper/seats': [testbed], 'keeper/stalls': [testbed]}
unit_tests += {'keeper/transfers': [testbed]}
