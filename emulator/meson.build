subdir('traces')
subdir('model')
subdir('virtual')
subdir('baselines')

emulator_schedulers_needs = [emulator_model, emulator_virtual]
emulator_schedulers = declare_dependency(
  link_with: static_library(
    'emulator_schedulers',
    files('schedulers.c') + baseline_sources,
    dependencies: emulator_schedulers_needs,
  ),
  dependencies: emulator_schedulers_needs,
)

subdir('scenarios')

emulator_study = declare_dependency(
  link_with: static_library(
    'emulator_study',
    scenario_source,
    files(
      'report/chart.c',
      'report/files.c',
      'report/findings.c',
      'report/heat_map.c',
      'report/page.c',
      'report/plots.c',
      'report/significance.c',
      'report/svg.c',
      'report/terminal.c',
      'report/text.c',
      'report/timeline_chart.c',
      'report/view.c',
      'study/cell.c',
      'study/comparison.c',
      'study/document.c',
      'study/intervals.c',
      'study/journal.c',
      'study/keys.c',
      'study/overlay_files.c',
      'study/params.c',
      'study/rank_tests.c',
      'study/results.c',
      'study/shard_files.c',
      'study/study.c',
      'study/summary.c',
      'study/sweep.c',
      'study/task_rows.c',
      'study/verdict.c',
    ),
    dependencies: emulator_model,
  ),
  dependencies: emulator_model,
)

program_parts += {
  'souk-emulate': declare_dependency(
    sources: files(
      'main.c',
      'options.c',
      'remote/interrupt.c',
      'remote/market_job.c',
      'remote/remote.c',
      'remote/shard_set.c',
      'remote/slurm_array.c',
    ),
    link_args: lto_link_args,
    dependencies: [emulator_study, emulator_schedulers, home, slurm],
  ),
}
