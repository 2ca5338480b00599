unit_tests += {'market/requirements': [job]}
unit_tests += {'market/statements': [market, home], 'market/task_graph': [market, home]}
unit_tests += {'market/job_record': [market], 'market/outbox': [market]}
