executable('ping_pong', 'ping_pong.c', build_by_default: get_option('tests'))
