unit_tests += {'buyer/keepers': [testbed]}
