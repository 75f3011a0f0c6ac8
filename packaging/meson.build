data = get_option('datadir')
manual = data / 'doc/whywait'

install_data('completion.bash', install_dir: data / 'bash-completion/completions', rename: 'whywait')
install_data('completion.zsh', install_dir: data / 'zsh/site-functions', rename: '_whywait')
install_data('../README.md', '../LICENSE', install_dir: manual)
install_subdir('../docs', install_dir: manual)

# The page is made from the program's own help.
if not meson.is_cross_build()
  custom_target(
    output: 'whywait.1',
    command: [find_program('manpage.py'), whywait, files('whywait.1.in'), get_option('prefix') / manual],
    capture: true,
    install: true,
    install_dir: get_option('mandir') / 'man1',
  )
endif
