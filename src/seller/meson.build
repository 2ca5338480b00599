seller = declare_dependency(
  link_with: static_library(
    'seller',
    files(
      'account.c',
      'crawler.c',
      'held_seat.c',
      'judgement.c',
      'lead.c',
      'patron.c',
      'plan.c',
      'policies.c',
      'room.c',
      'seller.c',
      'thrifty.c',
    ),
    dependencies: [market, math],
  ),
  dependencies: [market, math],
)
