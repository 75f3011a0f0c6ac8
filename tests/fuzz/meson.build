# Built without the project's flags, which may add sanitizers.
specimen = custom_target(
  input: 'specimen.c',
  output: 'specimen.so',
  command: [
    cc.cmd_array(),
    ['-g', '-O2', '-fPIC', '-shared', '-nostdlib', '-I', meson.project_source_root()],
    '-Wl,--build-id,-z,noseparate-code,-z,norelro,-z,max-page-size=4096',
    ['@INPUT@', '-o', '@OUTPUT@'],
  ],
)

stand_ins = []
foreach name : [
  'broker_open_mapped',
  'broker_open_process',
  'host_attach',
  'host_read',
  'probes_contentions',
  'probes_held_ns',
  'probes_hold',
  'probes_memo',
  'probes_release',
  'probes_use_multi_links',
  'program_find_sites',
  'publish_file',
]
  stand_ins += '-Wl,--wrap=' + name
endforeach

fuzz_support = declare_dependency(
  sources: custom_target(input: specimen, output: ['specimen_file.c', 'specimen_file.h'], command: embed),
  link_args: stand_ins,
)

# `./dev fuzz` builds with -Dfuzz=true. Any other build replays the inputs in kept/ as a unit test.
fuzz = executable(
  'fuzz',
  get_option('fuzz') ? ['libfuzzer.c', 'sqlite_heap.c'] : 'replay.c',
  [
    'binaries.c',
    'dwarf.c',
    'elf.c',
    'go.c',
    'machine.c',
    'marks.c',
    'pages.c',
    'probes_go.c',
    'probes_tokio.c',
    'readers.c',
    'records.c',
    'tamper.c',
    'target.c',
    'texts.c',
    'tokio.c',
    'traces.c',
    'unwind.c',
    'v8.c',
  ],
  objects: whywait.extract_objects(cli_reader_sources),
  link_with: test_support,
  link_args: get_option('fuzz') ? '-fsanitize=fuzzer' : [],
  dependencies: [collector, causal, server, cmocka, fuzz_support],
)
if not get_option('fuzz')
  test(
    'fuzz',
    fuzz,
    env: unit_environment,
    workdir: meson.project_source_root(),
    suite: 'unit',
    timeout: 300,
  )
endif
