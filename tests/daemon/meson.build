unit_tests += {'daemon/activity': [daemon]}
