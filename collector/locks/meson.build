# Built by hand, so that it gets no sanitizer, no libc and no symbol versions.
preload_library = custom_target(
  input: 'preload.c',
  output: 'libwhywait-locks.so',
  depfile: 'preload.d',
  command: [
    cc.cmd_array(), '-std=gnu2x', '-O2', '-Wall', '-Wextra', get_option('werror') ? ['-Werror'] : [],
    '-D_GNU_SOURCE', '-I', meson.project_source_root(),
    '-fPIC', '-fno-plt', '-fno-stack-protector', '-fasynchronous-unwind-tables',
    host_machine.cpu_family() == 'aarch64' ? ['-mno-outline-atomics'] : [],
    '-shared', '-nostdlib', '-Wl,--no-as-needed', '-l:libdl.so.2',
    '-MD', '-MF', '@DEPFILE@', '@INPUT@', '-o', '@OUTPUT@',
  ],
)

collector_lock_sources = [
  files('counts.c', 'futexes.c', 'gil.c', 'kernel.c', 'owners.c', 'styles.c'),
  custom_target(
    input: preload_library,
    output: ['preload_library.c', 'preload_library.h'],
    command: embed,
  ),
]
