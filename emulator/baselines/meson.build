baseline_sources = files(
  'avocloudy/ants.c',
  'avocloudy/machines.c',
  'avocloudy/overlay.c',
  'avocloudy/schedulers.c',
  'avocloudy/search.c',
  'avocloudy/settings.c',
  'central.c',
  'dedicated.c',
  'desktop.c',
  'errand.c',
)
