# What reads a user's words. The client links it, so it needs no ontology reader.
job_needs = [glib, jansson, csv, math]
job = declare_dependency(
  link_with: static_library(
    'job',
    files('error.c', 'json_file.c', 'path.c', 'recipe.c', 'table.c', 'task.c', 'template.c', 'text.c', 'units.c'),
    include_directories: includes,
    dependencies: job_needs,
  ),
  include_directories: includes,
  dependencies: job_needs,
)
