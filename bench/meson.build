executable('dht-nodes', 'dht_nodes.c', dependencies: [net, threads], build_by_default: false)
executable('spawn-floor', 'spawn_floor.c', dependencies: glib, build_by_default: false)
shared_module('slow-sync', 'slow_sync.c', name_prefix: '', build_by_default: false)
