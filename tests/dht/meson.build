dht_network = declare_dependency(
  link_with: static_library('dht_network', 'network.c', dependencies: [dht, cmocka]),
  dependencies: dht,
)
unit_tests += {
  'dht/bootstrap': [dht_network],
  'dht/discovery': [dht_network, keeper, seller],
  'dht/envelope': [dht],
  'dht/lookup': [dht_network],
  'dht/records': [dht_network],
  'dht/routing': [dht_network],
}
