slurm = declare_dependency(
  link_with: static_library('slurm', files('slurm.c'), dependencies: base),
  dependencies: base,
)
