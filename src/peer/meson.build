peer = declare_dependency(
  link_with: static_library(
    'peer',
    files(
      'peer.c',
    ),
    dependencies: [buyer, seller],
  ),
  dependencies: [buyer, seller],
)
