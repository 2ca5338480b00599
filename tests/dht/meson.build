dht_harness = declare_dependency(
  link_with: static_library('dht_harness', 'harness.c', dependencies: [emulator_virtual, cmocka]),
  dependencies: emulator_virtual,
)
unit_tests += {
  'dht/bootstrap': [dht_harness],
  'dht/discovery': [dht_harness],
  'dht/envelope': [dht],
  'dht/lookup': [dht_harness],
  'dht/records': [dht_harness],
  'dht/routing': [dht_harness],
}
