runner_needs = [archive, files_store, job, sandbox]
runner = declare_dependency(
  link_with: static_library(
    'runner',
    files('allotment.c', 'folder.c', 'folders.c', 'images.c', 'probe.c', 'run.c', 'runner.c', 'unpack.c'),
    dependencies: runner_needs,
  ),
  dependencies: runner_needs,
)
