peer = declare_dependency(
  link_with: static_library(
    'peer',
    files(
      'peer.c',
    ),
    c_args: lto_args,
    dependencies: [keeper, buyer, seller, swarm],
  ),
  dependencies: [keeper, buyer, seller, swarm],
)
