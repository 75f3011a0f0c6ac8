# Built by hand, so that it gets no sanitizer and no symbol versions. The emulator that loads it
# supplies both its own functions and the C library's.
erlang_tracer = custom_target(
  input: [
    'tracer/emulator.c',
    'tracer/mailbox.c',
    'tracer/names.c',
    'tracer/notes.c',
    'tracer/runs.c',
    'tracer/shadows.c',
    'tracer/terms.c',
    'tracer/tracer.c',
  ],
  depend_files: [
    '../../../bpf/runtime_records.h',
    '../mark.h',
    '../mark_writer.h',
    'tracer/emulator.h',
    'tracer/mailbox.h',
    'tracer/names.h',
    'tracer/nif.h',
    'tracer/notes.h',
    'tracer/runs.h',
    'tracer/shadows.h',
    'tracer/terms.h',
    'vocabulary.h',
  ],
  output: 'whywait_tracer.so',
  command: [
    cc.cmd_array(), '-std=gnu2x', '-O2', '-Wall', '-Wextra', get_option('werror') ? ['-Werror'] : [],
    '-D_GNU_SOURCE', '-I', meson.project_source_root(),
    '-fPIC', '-fno-plt', '-fvisibility=hidden', '-fno-stack-protector', '-fno-strict-aliasing',
    host_machine.cpu_family() == 'aarch64' ? ['-mno-outline-atomics'] : [],
    '-shared', '-nostdlib', '-Wl,-z,nodelete', '@INPUT@', '-o', '@OUTPUT@',
  ],
)

erlang_sources = files('adapter.c', 'events.c')
erlang_sources += custom_target(
  input: [erlang_tracer, 'start.script'],
  output: ['tracer_files.c', 'tracer_files.h'],
  command: embed,
)
