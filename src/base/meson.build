base = declare_dependency(
  link_with: static_library(
    'base',
    files('env.c', 'fit.c', 'id.c', 'id_table.c', 'protocol.c', 'ranked_queue.c', 'signed.c', 'wire.c'),
    include_directories: includes,
    c_args: lto_args,
    dependencies: [glib, sodium],
  ),
  include_directories: includes,
  dependencies: [glib, sodium],
)
