span_sources = files('adapter.c', 'exits.c', 'functions.c')
