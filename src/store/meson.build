store_sources = files(
  'backup.c',
  'clearing.c',
  'database.c',
  'journal.c',
  'migrations.c',
  'reserve.c',
  'rows.c',
  'store.c',
)
