whatif_sources = files(
  'holds.c',
  'opportunities.c',
  'plan.c',
  'prediction.c',
  'replay.c',
  'selection.c',
  'servers.c',
  'whatif.c',
)
