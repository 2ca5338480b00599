unit_tests += {'store/emulated_disk': [store, emulator_virtual], 'store/store': [store]}
