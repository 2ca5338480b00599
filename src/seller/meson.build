seller = declare_dependency(
  link_with: static_library(
    'seller',
    files(
      'admission.c',
      'capacity.c',
      'connection.c',
      'crawler.c',
      'debts.c',
      'held_seat.c',
      'known_offer.c',
      'plan.c',
      'policies.c',
      'policy.c',
      'request.c',
      'search.c',
      'seller.c',
      'shares.c',
      'thrifty.c',
    ),
    dependencies: [market, math],
  ),
  dependencies: [market, math],
)
