buyer = declare_dependency(
  link_with: static_library(
    'buyer',
    files(
      'agent.c',
      'buyer.c',
      'order.c',
      'reconciliation.c',
    ),
    dependencies: market,
  ),
  dependencies: market,
)
