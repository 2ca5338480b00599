market = declare_dependency(
  link_with: static_library(
    'market',
    files(
      'call.c',
      'keeper_link.c',
      'label.c',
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
