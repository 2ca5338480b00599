# Every shared library costs each `souk run` its loading time, so the client links few.
cli = declare_dependency(
  link_with: static_library(
    'cli',
    files(
      'client.c',
      'commands.c',
      'config.c',
      'control.c',
      'describe.c',
      'help.c',
      'invocation.c',
      'ledger.c',
      'logs.c',
      'market.c',
      'membership.c',
      'pages.c',
      'print.c',
      'receipts.c',
      'relay.c',
      'self.c',
      'sibling.c',
      'sink.c',
      'status.c',
      'submit.c',
      'ui.c',
      'watch.c',
    ),
    dependencies: home,
  ),
  dependencies: home,
)
program_parts += {'souk': declare_dependency(sources: files('main.c'), dependencies: cli)}
