unit_tests += {'swarm/chunk_set': [swarm], 'swarm/tracker': [swarm]}
