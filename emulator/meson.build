subdir('model')
subdir('baselines')

emulator_schedulers_needs = [emulator_model]
emulator_schedulers = declare_dependency(
  link_with: static_library(
    'emulator_schedulers',
    files('schedulers.c') + baseline_sources,
    dependencies: emulator_schedulers_needs,
  ),
  dependencies: emulator_schedulers_needs,
)
