unit_tests += {'store/store': [store]}
