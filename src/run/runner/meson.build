runner_needs = [files_store, job, sandbox, slurm_backend]
runner = declare_dependency(
  link_with: static_library(
    'runner',
    files(
      'allocation.c',
      'checkpointer.c',
      'folder.c',
      'folder_pool.c',
      'java_heap.c',
      'memory_pool.c',
      'probe.c',
      'run.c',
      'run_context.c',
      'run_trees.c',
      'runner.c',
      'shell.c',
      'slot.c',
      'task_stdin.c',
      'undeclared.c',
      'tree_cache.c',
      'worker_pool.c',
      'worker_turn.c',
    ),
    dependencies: runner_needs,
  ),
  dependencies: runner_needs,
)

program_parts += {
  'souk-node': declare_dependency(sources: files('slurm_node.c'), dependencies: runner),
}
