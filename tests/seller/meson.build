unit_tests += {'seller/policy': [testbed], 'seller/slots': [testbed]}
