unit_tests += {'market/requirements': [market]}
