baseline_sources = files('central.c', 'dedicated.c')
