buyer = declare_dependency(
  link_with: static_library(
    'buyer',
    files(
      'addition_feed.c',
      'buyer.c',
      'change_page.c',
      'failover.c',
      'follower.c',
      'keeper_choice.c',
      'own_copy.c',
      'reconciliation.c',
      'remote_job.c',
      'standby.c',
      'successor_desk.c',
    ),
    c_args: lto_args,
    dependencies: market,
  ),
  dependencies: market,
)
