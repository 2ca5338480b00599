runner_needs = [archive, files_store, job, sandbox, slurm]
runner = declare_dependency(
  link_with: static_library(
    'runner',
    files(
      'allotment.c',
      'broker.c',
      'commission.c',
      'docket.c',
      'folder.c',
      'folders.c',
      'images.c',
      'memory_pool.c',
      'probe.c',
      'run.c',
      'runner.c',
      'unpack.c',
    ),
    dependencies: runner_needs,
  ),
  dependencies: runner_needs,
)

program_parts += {'souk-node': declare_dependency(sources: files('node.c'), dependencies: runner)}
