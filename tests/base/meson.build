unit_tests += {'base/env': [base], 'base/fit': [base], 'base/wire': [base]}
