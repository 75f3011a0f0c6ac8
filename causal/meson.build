subdir('locks')

causal_needs = [store, cc.find_library('m'), dependency('libcjson', include_type: 'system')]
subdir('diff')
subdir('fanouts')
subdir('findings')
subdir('whatif')
causal = declare_dependency(
  link_with: static_library(
    'causal',
    [
      'analysis.c',
      'branches.c',
      'cpus.c',
      'documents.c',
      'export_dag.c',
      'export_folded.c',
      'export_perfetto.c',
      'finish.c',
      'fold.c',
      'fold_sides.c',
      'graph.c',
      'held_writes.c',
      'json.c',
      'latencies.c',
      'messages.c',
      'path.c',
      'reconstruct.c',
      'report.c',
      'request_profile.c',
      'requests.c',
      'requests_json.c',
      'roster.c',
      'segments.c',
      'sentences.c',
      'serving.c',
      'statistics.c',
      'streams.c',
      'subject.c',
      'tally.c',
      'timeline.c',
      'timeline_cells.c',
      'timeline_lanes.c',
      'turns.c',
      'units.c',
      'waiters.c',
      'wakes.c',
      lock_sources,
      'wall_clock.c',
      'waypoints.c',
    ],
    fanout_sources,
    findings_sources,
    diff_sources,
    whatif_sources,
    dependencies: causal_needs,
  ),
  dependencies: causal_needs,
)
