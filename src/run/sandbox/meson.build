sandbox_needs = [base, event, seccomp]
sandbox = declare_dependency(
  link_with: static_library(
    'sandbox',
    files('error.c', 'filter.c', 'protocol.c', 'sandbox.c', 'slot.c', 'view.c'),
    dependencies: sandbox_needs,
  ),
  dependencies: sandbox_needs,
)

# Static, so that it starts inside any image; the sanitizers' runtimes cannot be linked that way.
program_parts += {
  'souk-sandbox': declare_dependency(
    sources: files(
      'helper/census.c',
      'helper/command.c',
      'helper/confine.c',
      'helper/fingerprint.c',
      'helper/main.c',
      'helper/meter.c',
      'helper/network_state.c',
      'helper/stream.c',
      'helper/supervisor.c',
      'helper/survey.c',
      'protocol.c',
    ),
    include_directories: includes,
    compile_args: '-fno-sanitize=all',
    link_args: ['-fno-sanitize=all', '-static-pie'],
  ),
}
