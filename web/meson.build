web_names = ['index.html', 'app.js', 'app.css', 'editor.js']

# Release tarballs carry dist/, so that building them needs no Node.
if import('fs').is_file('dist/app.js')
  message('Using the prebuilt viewer in web/dist; remove it to build from web/src')
  web_bundle = []
  foreach name : web_names
    web_bundle += files('dist' / name)
  endforeach
else
  find_program('npm')
  web_bundle = custom_target(
    'viewer',
    input: ['tools/bundle.js', 'index.html', 'package.json', 'package-lock.json', 'tsconfig.json'],
    output: web_names,
    depfile: 'viewer.d',
    command: [find_program('node', 'nodejs'), '@INPUT0@', '@OUTDIR@', '@PRIVATE_DIR@', '@DEPFILE@'],
  )
endif
