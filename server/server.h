// Serves one finished trace and the viewer on loopback. docs/http.md describes the routes.
#pragma once

#include "store/db.h"

struct server;

// Port 0 picks a free one. Requests are answered on other threads until server_stop().
// `diff` is the document of /api/diff, or NULL.
struct server *server_start(const char *trace_path, const char *diff, unsigned port,
                            GError **error);
// With the token that grants access.
const char *server_url(const struct server *server);
void server_stop(struct server *server);
