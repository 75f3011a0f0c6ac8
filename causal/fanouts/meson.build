fanout_sources = files(
  'batch_text.c',
  'batches.c',
  'families.c',
  'joins.c',
  'members.c',
)
