reuse = declare_dependency(
  link_with: static_library(
    'reuse',
    files('earlier_jobs.c', 'matching.c', 'reuse.c', 'taken_results.c', 'task_keys.c'),
    dependencies: store,
  ),
  dependencies: store,
)
