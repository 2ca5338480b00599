unit_tests += {'store/store': [daemon]}
