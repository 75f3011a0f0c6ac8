delay_sources = files('adapter.c', 'locks.c')
