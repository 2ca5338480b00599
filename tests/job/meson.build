job_support = declare_dependency(
  link_with: static_library('job_support', 'support.c', dependencies: [cmocka, ontology]),
  dependencies: ontology,
)
foreach name : ['dag_file', 'job', 'job_file', 'matching', 'ontology', 'recipe', 'submit_file', 'workflow']
  unit_tests += {'job/' + name: [job_support]}
endforeach
