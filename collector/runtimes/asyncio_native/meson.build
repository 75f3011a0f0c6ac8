# Built by hand, so that it gets no sanitizer and no symbol versions. The interpreter that loads it
# supplies both its own functions and the C library's, which may be musl's. A thread that Python
# ends at shutdown no longer has the GIL, so its cleanups must not run: hence -fno-exceptions.
asyncio_extension = custom_target(
  input: ['awaits.c', 'hooks.c', 'module.c', 'objects.c', 'stand_in.c', 'steps.c', 'thread.c'],
  depend_files: [
    '../../../bpf/runtime_records.h',
    '../asyncio_marks.h',
    '../mark.h',
    '../mark_writer.h',
    'awaits.h',
    'hooks.h',
    'objects.h',
    'observer.h',
    'python.h',
    'stand_in.h',
    'steps.h',
  ],
  output: 'whywait_asyncio.so',
  command: [
    cc.cmd_array(), '-std=gnu2x', '-O2', '-Wall', '-Wextra', get_option('werror') ? ['-Werror'] : [],
    '-D_GNU_SOURCE', '-U_FORTIFY_SOURCE', '-I', meson.project_source_root(),
    '-fPIC', '-fno-plt', '-fvisibility=hidden', '-fno-stack-protector', '-fno-strict-aliasing',
    '-fno-exceptions', '-shared', '-nostdlib', '-Wl,-z,now', '@INPUT@', '-o', '@OUTPUT@',
  ],
)
