market = declare_dependency(
  link_with: static_library(
    'market',
    files(
      'call.c',
      'label.c',
      'line.c',
      'machine.c',
      'message.c',
      'offer.c',
      'outbox.c',
      'receipt.c',
      'requirements.c',
      'result.c',
      'row.c',
      'survey.c',
      'vocabulary.c',
    ),
    dependencies: dht,
  ),
  dependencies: dht,
)
