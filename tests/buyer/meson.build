unit_tests += {'buyer/awards': [testbed], 'buyer/keepers': [testbed], 'buyer/seats': [testbed]}
unit_tests += {'buyer/stalls': [testbed]}
