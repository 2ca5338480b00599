dht = declare_dependency(
  link_with: static_library(
    'dht',
    files('directory.c', 'envelope.c', 'record.c'),
    dependencies: base,
  ),
  dependencies: base,
)
