tokio_needs = cc.find_library('Zydis', has_headers: 'Zydis/Zydis.h')
tokio_sources = files(
  'adapter.c',
  'async_stacks.c',
  'binary.c',
  'events.c',
  'landmarks.c',
  'program.c',
  'roots.c',
  'sites.c',
  'task_types.c',
  'timers.c',
  'wakers.c',
)
