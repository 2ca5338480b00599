buyer = declare_dependency(
  link_with: static_library(
    'buyer',
    files(
      'agent.c',
      'buyer.c',
      'order.c',
      'reckoning.c',
    ),
    dependencies: market,
  ),
  dependencies: market,
)
