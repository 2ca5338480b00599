unit_tests += {'buyer/keeper_choice': [buyer], 'buyer/keepers': [testbed], 'buyer/restores': [testbed]}
