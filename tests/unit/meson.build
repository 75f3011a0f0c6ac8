cmocka = dependency('cmocka', include_type: 'system')
test_support = static_library(
  'test_support',
  ['dwarf_text.c', 'elf_files.c', 'fixture.c', 'invariants.c', 'replays.c', 'script.c'],
  dependencies: [causal, collector, cmocka],
)

unit_environment = {
  'G_DEBUG': 'fatal-criticals',
  'G_SLICE': 'always-malloc',
  'UBSAN_OPTIONS': 'halt_on_error=1:print_stacktrace=1',
  'WHYWAIT_SCENARIOS': meson.current_source_dir() / '..' / 'scenarios',
}
unit_tests = {
  'async_stacks': [],
  'btree': [],
  'chunk': [],
  'elf': [],
  'guarded_sql': [],
  'nonsense': [],
  'scenarios': [],
  'simulated': ['simulator.c', 'simulator_programs.c'],
  'spool': [],
  'statistics': [],
  'timeline': [],
  'trace': [],
  'units': [],
  'wall_clock': [],
}
foreach name, sources : unit_tests
  test(
    name,
    executable(
      'test_' + name,
      ['test_@0@.c'.format(name), sources],
      link_with: test_support,
      dependencies: [causal, collector, cmocka],
    ),
    env: unit_environment,
    suite: 'unit',
    timeout: 300,
  )
endforeach
