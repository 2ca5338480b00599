emulator_model_needs = [base, job, archive, glib, gsl, jansson, math]
emulator_model = declare_dependency(
  link_with: static_library(
    'emulator_model',
    files(
      'availability_trace.c',
      'distribution.c',
      'estimate.c',
      'events.c',
      'hosts.c',
      'latency_matrix.c',
      'load_trace.c',
      'outcome.c',
      'rank_tests.c',
      'scenario.c',
      'section.c',
      'statistics.c',
      'trace_file.c',
      'traces.c',
      'value_table.c',
      'workflows.c',
      'workload.c',
      'workload_trace.c',
      'world.c',
    ),
    dependencies: emulator_model_needs,
  ),
  dependencies: emulator_model_needs,
)
