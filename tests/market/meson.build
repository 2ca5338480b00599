unit_tests += {'market/requirements': [job]}
