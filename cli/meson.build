cli_sources = files(
  'doctor.c',
  'export.c',
  'main.c',
  'options.c',
  'path.c',
  'record.c',
  'report.c',
  'report_text.c',
  'requests.c',
  'serve.c',
  'sql.c',
  'terminal.c',
)
