cli_reader_sources = files(
  'diff.c',
  'export.c',
  'locks.c',
  'locks_text.c',
  'long_work.c',
  'options.c',
  'path.c',
  'report.c',
  'report_text.c',
  'requests.c',
  'sql.c',
  'terminal.c',
  'whatif.c',
)
cli_sources = cli_reader_sources + files(
  'delays.c',
  'doctor.c',
  'experiment.c',
  'finish.c',
  'main.c',
  'record.c',
  'serve.c',
)
