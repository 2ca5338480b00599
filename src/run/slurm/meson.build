slurm = declare_dependency(
  link_with: static_library('slurm', files('slurm.c'), dependencies: util),
  dependencies: util,
)

# What a seller adds to Slurm's commands. The emulator needs only those.
slurm_backend_needs = [files_store, sandbox, slurm]
slurm_backend = declare_dependency(
  link_with: static_library(
    'slurm_backend',
    files('backend.c', 'job.c', 'spool.c'),
    dependencies: slurm_backend_needs,
  ),
  dependencies: slurm_backend_needs,
)
