bpf_architectures = {'x86_64': 'x86', 'aarch64': 'arm64'}
if host_machine.cpu_family() not in bpf_architectures
  error('whywait supports x86-64 and arm64')
endif

libbpf = dependency('libbpf', version: '>= 1.0')

bpf_object = custom_target(
  input: 'whywait.bpf.c',
  output: 'whywait.bpf.o',
  depfile: 'whywait.bpf.d',
  command: [
    find_program('clang', native: true),
    '-target', 'bpf', '-mcpu=v3', '-O2', '-g', '-Wall',
    get_option('werror') ? ['-Werror'] : [],
    '-D__TARGET_ARCH_' + bpf_architectures[host_machine.cpu_family()],
    '-idirafter', libbpf.get_variable(pkgconfig: 'includedir'),
    '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@',
  ],
)
