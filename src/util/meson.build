util_needs = [base, glib, jansson, csv, math]
util = declare_dependency(
  link_with: static_library(
    'util',
    files('error.c', 'json_file.c', 'table.c', 'text.c', 'units.c', 'units_size.c'),
    dependencies: util_needs,
  ),
  dependencies: util_needs,
)

# What needs an event loop, which the client does not link.
event_util_needs = [base, event, glib, threads]
event_util = declare_dependency(
  link_with: static_library('event_util', files('alarm.c', 'log.c', 'workers.c'), dependencies: event_util_needs),
  dependencies: event_util_needs,
)
