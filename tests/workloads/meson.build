# The live tests build sorter.c, shelf.cpp and the Rust programs themselves, each in several ways.
workloads = [
  'busy_server',
  'callers',
  'chain',
  'crowd',
  'jit',
  'job',
  'lifecycles',
  'mailbox',
  'meddler',
  'pingpong',
  'plugins',
  'proxy',
  'quitter',
  'relay',
  'rival',
  'signalled',
  'sleeper',
  'stuck',
  'upstream',
  'tunable',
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

add_languages('cpp', native: false)
plain = ['b_sanitize=none', 'optimization=2', 'debug=true', 'cpp_std=gnu++20']
threads = dependency('threads')
executable('futures', 'futures.cpp', dependencies: threads, override_options: plain)
executable('spans', 'spans.cpp', dependencies: threads, override_options: plain)

# Collected sections leave notes of whywait.h that point nowhere.
with_header = {
  'include_directories': include_directories('../../include'),
  'c_args': '-ffunction-sections',
  'cpp_args': ['-ffunction-sections', '-Wno-missing-field-initializers'],
  'link_args': '-Wl,--gc-sections',
  'override_options': plain,
}
executable('coroutines', 'header/coroutines.cpp', dependencies: threads, kwargs: with_header)
subdir('locks')

libuv = dependency('libuv', required: false, disabler: true)
executable('libuv_tasks', 'header/libuv_tasks.c', dependencies: [threads, libuv], kwargs: with_header)

stalls = files('stalls/calls.c', 'stalls/main.c', 'stalls/threads.c')
executable(
  'stall',
  stalls,
  dependencies: threads,
  override_options: ['b_sanitize=none', 'optimization=2', 'debug=true'],
)
