lock_sources = files(
  'census.c',
  'classes.c',
  'document.c',
  'hangs.c',
  'holders.c',
  'on_path.c',
  'rows.c',
  'tenures.c',
  'track.c',
)
