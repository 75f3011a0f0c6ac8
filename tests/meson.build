subdir('unit')
subdir('fuzz')
if not get_option('fuzz')
  subdir('workloads')
endif
