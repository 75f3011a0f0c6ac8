embedded_bpf = custom_target(
  input: bpf_objects,
  output: ['bpf_object.c', 'bpf_object.h'],
  command: embed,
)

subdir('runtimes/asyncio_native')
embedded_asyncio = custom_target(
  input: [asyncio_extension, 'runtimes/asyncio_hooks.py', 'runtimes/asyncio_startup.py'],
  output: ['asyncio_modules.c', 'asyncio_modules.h'],
  command: embed,
)

subdir('runtimes/erlang')
subdir('runtimes/go')
subdir('runtimes/delay')
subdir('runtimes/span')
subdir('runtimes/node')
subdir('locks')
subdir('runtimes/tokio')

collector_needs = [
  tokio_needs,
  store,
  libbpf,
  dependency('libdw'),
  dependency('libelf'),
  dependency('zlib'),
  cc.find_library('iberty', has_headers: 'libiberty/demangle.h'),
]
collector = declare_dependency(
  link_with: static_library(
    'collector',
    [
      'address_space.c',
      'broker.c',
      'counters.c',
      'debug_file.c',
      'files.c',
      'job_control.c',
      'launch.c',
      'module.c',
      'names.c',
      'overhead.c',
      'privileges.c',
      'probes.c',
      'recorder.c',
      'requirements.c',
      'runtimes/asyncio.c',
      'runtimes/asyncio_frames.c',
      'runtimes/header.c',
      'runtimes/host.c',
      'runtimes/marks.c',
      'runtimes/publish.c',
      'runtimes/tasks.c',
      'runtimes/uprobes.c',
      'scope.c',
      'source_lines.c',
      'stacks.c',
      'symbol_list.c',
      'syscalls.c',
      'threads.c',
      'trace_file.c',
      'translate.c',
      'unwind.c',
      'uprobe_link.c',
      'waits.c',
      'wakeups.c',
      embedded_asyncio,
      embedded_bpf,
      collector_lock_sources,
      erlang_sources,
      go_sources,
      delay_sources,
      span_sources,
      node_sources,
      tokio_sources,
    ],
    dependencies: collector_needs,
  ),
  dependencies: collector_needs,
)
