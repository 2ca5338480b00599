fuzz_needs = [daemon, ontology, emulator_schedulers]
fuzz_targets = declare_dependency(
  link_with: static_library(
    'fuzz_targets',
    files('peer_targets.c', 'user_targets.c'),
    dependencies: fuzz_needs,
  ),
  dependencies: fuzz_needs,
)
unit_tests += {'fuzz/mutation': [fuzz_targets]}

# Only scripts/fuzz builds this, with clang.
executable(
  'fuzzer',
  'fuzzer.c',
  dependencies: fuzz_targets,
  link_args: '-fsanitize=fuzzer',
  build_by_default: false,
)
