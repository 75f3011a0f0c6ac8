findings_sources = files(
  'back_pressure.c',
  'blocked_loop.c',
  'cpu_starved.c',
  'findings.c',
  'gil.c',
  'holds.c',
  'inquiry.c',
  'lock.c',
  'mailbox_backlog.c',
  'other_paths.c',
  'pool_queue.c',
)
