schema_files = custom_target(
  input: ['tables.sql', 'views.sql', 'locks.sql', 'experiments.sql'],
  output: ['schema_files.c', 'schema_files.h'],
  command: embed,
)

store_needs = [glib, dependency('sqlite3', version: '>= 3.37')]
store = declare_dependency(
  link_with: static_library(
    'store',
    ['btree/format.c', 'btree/load.c', 'btree/scan.c', 'btree/sorter.c', 'catalog.c', 'chunk.c', 'db.c', 'guarded_sql.c', 'progress.c', 'requests.c', 'rows.c', 'selector.c', 'spool.c', 'sql_values.c', 'temporaries.c', 'trace.c', 'tracks.c', 'vocabulary.c', 'writer.c', schema_files],
    include_directories: root,
    dependencies: store_needs,
  ),
  include_directories: root,
  dependencies: store_needs,
)
