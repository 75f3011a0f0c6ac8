web_files = custom_target(
  input: web_bundle,
  output: ['web_files.c', 'web_files.h'],
  command: embed,
)

server_sources = [
  'api.c',
  'kept.c',
  'page.c',
  'parameters.c',
  'routes_changes.c',
  'routes_explore.c',
  'routes_requests.c',
  'routes_sql.c',
  'routes_subject.c',
  'routes_timeline.c',
  'server.c',
]
server_needs = [causal, dependency('libmicrohttpd')]
server = declare_dependency(
  link_with: static_library('server', server_sources, web_files, dependencies: server_needs),
  dependencies: server_needs,
)
