unit_tests += {'util/table': [job_support], 'util/units': [job_support]}
