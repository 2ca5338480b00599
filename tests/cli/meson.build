unit_tests += {'cli/terminal': [cli]}
