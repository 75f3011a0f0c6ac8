go_sources = files(
  'adapter.c',
  'code.c',
  'events.c',
  'image.c',
  'layout.c',
  'naming.c',
  'program.c',
  'snapshot.c',
  'stacks.c',
  'table.c',
  'waits.c',
)
