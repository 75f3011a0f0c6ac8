# `./dev fuzz` builds with -Dfuzz=true. Any other build replays the inputs in kept/ as a unit test.
fuzz = executable(
  'fuzz',
  get_option('fuzz') ? 'libfuzzer.c' : 'replay.c',
  ['binaries.c', 'go.c', 'marks.c', 'readers.c', 'target.c', 'texts.c', 'tokio.c', 'traces.c'],
  objects: whywait.extract_objects(cli_reader_sources),
  link_with: test_support,
  link_args: get_option('fuzz') ? '-fsanitize=fuzzer' : [],
  dependencies: [collector, causal, server, cmocka],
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
