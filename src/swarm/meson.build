swarm = declare_dependency(
  link_with: static_library(
    'swarm',
    files(
      'choice.c',
      'chunk_set.c',
      'fetch.c',
      'roster.c',
      'share.c',
      'source.c',
      'swarm.c',
      'tracker.c',
    ),
    c_args: lto_args,
    dependencies: market,
  ),
  dependencies: market,
)
