# The live tests build sorter.c and the C++ and Rust programs themselves, each in several ways.
workloads = [
  'callers',
  'chain',
  'jit',
  'job',
  'mailbox',
  'pingpong',
  'plugins',
  'proxy',
  'quitter',
  'relay',
  'signalled',
  'sleeper',
  'stuck',
  'wait_descriptors',
  'wait_disk',
  'wait_threads',
  'wait_timers',
]
foreach name : workloads
  executable(
    name,
    name + '.c',
    dependencies: [dependency('threads'), cc.find_library('dl', required: false)],
    # A sanitizer would add threads, waits and frames of its own.
    override_options: ['b_sanitize=none', 'optimization=2', 'debug=true'],
  )
endforeach
