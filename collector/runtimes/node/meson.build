node_sources = files('adapter.c', 'events.c', 'frames.c', 'launch.c', 'libuv.c', 'program.c')
node_sources += custom_target(
  input: [
    'module/callbacks.cjs',
    'module/chains.cjs',
    'module/children.cjs',
    'module/marks.cjs',
    'module/observer.cjs',
    'module/preload.cjs',
    'module/promises.cjs',
    'module/sites.cjs',
    'module/stamps.cjs',
    'module/tasks.cjs',
  ],
  output: ['module_files.c', 'module_files.h'],
  command: embed,
)
