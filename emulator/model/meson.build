emulator_model_needs = [base, job, archive, glib, gsl, jansson, math]
emulator_model = declare_dependency(
  link_with: static_library(
    'emulator_model',
    trace_sources,
    files(
      'availability.c',
      'bandwidth.c',
      'distribution.c',
      'estimate.c',
      'events.c',
      'hosts.c',
      'job.c',
      'outcome.c',
      'replication.c',
      'scenario.c',
      'section.c',
      'statistics.c',
      'traffic.c',
      'workflows.c',
      'workload.c',
      'world.c',
    ),
    dependencies: emulator_model_needs,
  ),
  dependencies: emulator_model_needs,
)
