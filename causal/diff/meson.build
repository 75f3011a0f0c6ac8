diff_sources = files('changes.c', 'comparison.c', 'diff.c', 'profile.c')
