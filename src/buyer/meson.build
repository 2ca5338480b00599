buyer = declare_dependency(
  link_with: static_library(
    'buyer',
    files(
      'buyer.c',
      'follower.c',
      'keeper_choice.c',
      'reconciliation.c',
      'remote_job.c',
    ),
    dependencies: market,
  ),
  dependencies: market,
)
