bpf_architectures = {'x86_64': 'x86', 'aarch64': 'arm64'}
if host_machine.cpu_family() not in bpf_architectures
  error('whywait supports x86-64 and arm64')
endif

libbpf = dependency('libbpf', version: '>= 1.0')

# See reads.bpf.h for why there are two.
bpf_objects = []
foreach name, flags : {'whywait': [], 'whywait_direct': ['-DDIRECT_READS']}
  bpf_objects += custom_target(
    input: 'whywait.bpf.c',
    output: name + '.bpf.o',
    depfile: name + '.bpf.d',
    command: [
      find_program('clang', native: true),
      '-target', 'bpf', '-mcpu=v3', '-O2', '-g', '-Wall', '-fno-strict-aliasing', flags,
      get_option('werror') ? ['-Werror'] : [],
      '-D__TARGET_ARCH_' + bpf_architectures[host_machine.cpu_family()],
      '-idirafter', libbpf.get_variable(pkgconfig: 'includedir'),
      '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@',
    ],
  )
endforeach
