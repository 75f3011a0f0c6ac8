whatif_sources = files(
  'experiment.c',
  'holds.c',
  'opportunities.c',
  'plan.c',
  'polls.c',
  'prediction.c',
  'replay.c',
  'selection.c',
  'servers.c',
  'whatif.c',
)
