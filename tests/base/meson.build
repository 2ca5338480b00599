unit_tests += {'base/env': [base], 'base/wire': [base]}
