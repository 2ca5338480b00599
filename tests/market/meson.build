unit_tests += {'market/requirements': [market]}
unit_tests += {'market/statements': [market, home]}
