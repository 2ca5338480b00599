executable('dht-nodes', 'dht_nodes.c', dependencies: [net, threads])
executable('spawn-floor', 'spawn_floor.c', dependencies: glib)
shared_module('slow-sync', 'slow_sync.c', name_prefix: '')
