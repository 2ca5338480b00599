unit_tests += {'api/fit': [api]}
