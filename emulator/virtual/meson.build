virtual_needs = [emulator_model, peer, home, job]
emulator_virtual = declare_dependency(
  link_with: static_library(
    'emulator_virtual',
    files(
      'cache.c',
      'chunks.c',
      'crypto.c',
      'disk.c',
      'downloads.c',
      'handles.c',
      'links.c',
      'locality.c',
      'market.c',
      'market_settings.c',
      'market_work.c',
      'network.c',
      'node.c',
      'operation.c',
      'runs.c',
      'storage.c',
      'tables.c',
      'testnet.c',
      'transfer.c',
    ),
    dependencies: virtual_needs,
  ),
  dependencies: virtual_needs,
)
