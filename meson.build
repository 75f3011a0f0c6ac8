project(
  'whywait',
  'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 0.61',
  default_options: ['c_std=gnu2x', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DWHYWAIT_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow',
  '-Wmissing-prototypes',
  '-Wvla',
  language: 'c',
)

root = include_directories('.')
embed = [find_program('tools/embed.py'), '@OUTPUT@', '@INPUT@']
glib = dependency('glib-2.0', version: '>= 2.70', include_type: 'system')

# One library per folder. tools/layers.py says which may use which.
subdir('bpf')
subdir('store')
subdir('collector')
subdir('causal')
subdir('web')
subdir('server')
subdir('cli')

whywait = executable('whywait', cli_sources, dependencies: [collector, causal, server], install: true)

install_headers('include/whywait.h')

subdir('packaging')
subdir('demo')
subdir('tests/bench')
if get_option('tests')
  subdir('tests')
endif
