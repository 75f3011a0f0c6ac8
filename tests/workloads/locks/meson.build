foreach name : ['counted', 'hung', 'in_kernel', 'kinds', 'ranked']
  executable(name, name + '.c', dependencies: threads, override_options: plain)
endforeach
executable('standard', 'standard.cpp', dependencies: threads, override_options: plain)
executable('hung_bare', 'hung.c', dependencies: threads, override_options: plain, link_args: ['-static', '-s'])
