executable(
  'take_lock',
  'take_lock.c',
  dependencies: dependency('threads'),
  build_by_default: get_option('tests'),
)
executable(
  'many_threads',
  'many_threads.c',
  dependencies: dependency('threads'),
  build_by_default: get_option('tests'),
)
executable('ping_pong', 'ping_pong.c', build_by_default: get_option('tests'))
executable(
  'empty_hooks',
  'empty_hooks.c',
  dependencies: libbpf,
  build_by_default: get_option('tests'),
)
