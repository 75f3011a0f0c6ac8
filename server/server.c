#include "server/server.h"

#include <arpa/inet.h>
#include <errno.h>
#include <microhttpd.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "server/api.h"
#include "server/web_files.h"
#include "store/guarded_sql.h"
#include "store/trace.h"

enum { MAX_CONNECTIONS = 256, IDLE_SECONDS = 30, ANSWER_SECONDS = 120, TOKEN_BYTES = 16 };
// A request's line and headers must fit, and the line may hold a query.
enum { CONNECTION_BYTES = 256 << 10 };
// For all requests together. A stranger's view can ask for any amount.
enum { SQL_MEMORY_BYTES = 1 << 30 };

struct server {
    struct MHD_Daemon *daemon;
    char *trace_path;
    char *diff;
    char *url;
    char token[2 * TOKEN_BYTES + 1];
    char *cookie_name; // cookies ignore ports, so each server has its own
};

struct reply {
    unsigned status;
    const char *type;
    const char *body;
    size_t size;
    bool grants_cookie;
};

static const char *header(struct MHD_Connection *connection, const char *name)
{
    return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
}

static const char *query_parameter(void *connection, const char *name)
{
    return MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, name);
}

static enum MHD_Result send_reply(const struct server *server, struct MHD_Connection *connection,
                                  struct reply reply)
{
    struct MHD_Response *response =
        MHD_create_response_from_buffer(reply.size, (void *)reply.body, MHD_RESPMEM_MUST_COPY);
    if (!response)
        return MHD_NO;
    MHD_add_response_header(response, "Content-Type", reply.type);
    // Chromium itself sets style attributes when one types over a selection in the editor.
    MHD_add_response_header(
        response, "Content-Security-Policy",
        "default-src 'self'; img-src 'self' data:; style-src-attr 'unsafe-inline';"
        " base-uri 'none';"
        " form-action 'none'; frame-ancestors 'none'");
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    MHD_add_response_header(response, "Referrer-Policy", "no-referrer");
    MHD_add_response_header(response, "Cache-Control", "no-store");
    if (reply.grants_cookie) {
        g_autofree char *cookie = g_strdup_printf("%s=%s; HttpOnly; SameSite=Strict; Path=/",
                                                  server->cookie_name, server->token);
        MHD_add_response_header(response, "Set-Cookie", cookie);
    }
    enum MHD_Result result = MHD_queue_response(connection, reply.status, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result send_json(const struct server *server, struct MHD_Connection *connection,
                                 unsigned status, char *owned_body)
{
    g_autofree char *body = owned_body;
    return send_reply(server, connection,
                      (struct reply){status, "application/json", body, strlen(body), false});
}

// Any port is fine, since a tunnel may change it. Another name means DNS rebinding.
static bool is_local_authority(const char *authority)
{
    return authority && g_regex_match_simple("^(127\\.0\\.0\\.1|localhost|\\[::1\\])(:[0-9]+)?$",
                                             authority, G_REGEX_CASELESS, 0);
}

static bool comes_from_here(struct MHD_Connection *connection)
{
    const char *host = header(connection, "Host"), *origin = header(connection, "Origin");
    return is_local_authority(host) && (!origin || (g_str_has_prefix(origin, "http://") &&
                                                    !strcmp(origin + strlen("http://"), host)));
}

static bool is_token(const struct server *server, const char *offered)
{
    if (!offered || strlen(offered) != strlen(server->token))
        return false;
    unsigned difference = 0;
    for (size_t i = 0; server->token[i]; i++)
        difference |= offered[i] ^ server->token[i];
    return !difference;
}

// Each request has its own connection to the trace, so requests share nothing.
static enum MHD_Result answer_api(const struct server *server, struct MHD_Connection *connection,
                                  const char *route)
{
    g_autoptr(GError) error = NULL;
    struct db *trace = trace_open(server->trace_path, &error);
    if (!trace)
        return send_json(server, connection, MHD_HTTP_INTERNAL_SERVER_ERROR,
                         api_error_body(error->message));
    struct patience patience = {
        g_get_monotonic_time() + ANSWER_SECONDS * G_TIME_SPAN_SECOND,
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd};
    guarded_set_patience(trace, &patience);
    g_autoptr(analysis_t) analysis = analysis_new(trace);
    struct api_request request = {route, query_parameter, connection, &patience.deadline,
                                  server->diff};
    g_autofree char *body = NULL;
    const char *type;
    unsigned status = api_answer(analysis, &request, &body, &type);
    return send_reply(server, connection, (struct reply){status, type, body, strlen(body), false});
}

static enum MHD_Result answer(void *data, struct MHD_Connection *connection, const char *url,
                              const char *method, const char *version, const char *upload,
                              size_t *upload_size, void **state)
{
    const struct server *server = data;
    (void)version, (void)upload, (void)upload_size, (void)state;
    if (!comes_from_here(connection))
        return send_json(server, connection, MHD_HTTP_FORBIDDEN,
                         api_error_body("requests must come from this machine's own page"));
    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
        return send_json(server, connection, MHD_HTTP_METHOD_NOT_ALLOWED,
                         api_error_body("only GET is allowed"));
    // The viewer's code is no secret.
    if (strcmp(url, "/app.js") == 0)
        return send_reply(server, connection,
                          (struct reply){MHD_HTTP_OK, "text/javascript; charset=utf-8",
                                         embedded_app_js, embedded_app_js_size, false});
    if (strcmp(url, "/editor.js") == 0)
        return send_reply(server, connection,
                          (struct reply){MHD_HTTP_OK, "text/javascript; charset=utf-8",
                                         embedded_editor_js, embedded_editor_js_size, false});
    if (strcmp(url, "/app.css") == 0)
        return send_reply(server, connection,
                          (struct reply){MHD_HTTP_OK, "text/css; charset=utf-8", embedded_app_css,
                                         embedded_app_css_size, false});
    if (!is_token(server, query_parameter(connection, "token")) &&
        !is_token(server,
                  MHD_lookup_connection_value(connection, MHD_COOKIE_KIND, server->cookie_name)))
        return send_json(server, connection, MHD_HTTP_FORBIDDEN,
                         api_error_body("open the whole URL that whywait printed, with its token"));
    if (strcmp(url, "/") == 0)
        return send_reply(server, connection,
                          (struct reply){MHD_HTTP_OK, "text/html; charset=utf-8",
                                         embedded_index_html, embedded_index_html_size, true});
    if (g_str_has_prefix(url, "/api/"))
        return answer_api(server, connection, url + strlen("/api/"));
    return send_json(server, connection, MHD_HTTP_NOT_FOUND,
                     api_error_body("there is no such route"));
}

static int listen_on_loopback(unsigned *port, GError **error)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(*port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof(address);
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener < 0 ||
        setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(listener, (struct sockaddr *)&address, size) < 0 || listen(listener, SOMAXCONN) < 0 ||
        getsockname(listener, (struct sockaddr *)&address, &size) < 0) {
        fail(error, "cannot listen on port %u: %s; --port 0 picks a free one", *port,
             g_strerror(errno));
        if (listener >= 0)
            close(listener);
        return -1;
    }
    *port = ntohs(address.sin_port);
    return listener;
}

struct server *server_start(const char *trace_path, const char *diff, unsigned port, GError **error)
{
    uint8_t secret[TOKEN_BYTES];
    if (getrandom(secret, sizeof(secret), 0) != sizeof(secret)) {
        fail(error, "cannot make an access token: %s", g_strerror(errno));
        return NULL;
    }
    int listener = listen_on_loopback(&port, error);
    if (listener < 0)
        return NULL;
    sqlite3_hard_heap_limit64(SQL_MEMORY_BYTES);
    struct server *server = g_new0(struct server, 1);
    for (size_t i = 0; i < sizeof(secret); i++)
        g_snprintf(server->token + 2 * i, 3, "%02x", secret[i]);
    server->trace_path = g_strdup(trace_path);
    server->diff = g_strdup(diff);
    server->cookie_name = g_strdup_printf("whywait%u", port);
    server->url = g_strdup_printf("http://127.0.0.1:%u/?token=%s", port, server->token);
    server->daemon = MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL,
        answer, server, MHD_OPTION_LISTEN_SOCKET, listener, MHD_OPTION_CONNECTION_LIMIT,
        (unsigned)MAX_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_BYTES, MHD_OPTION_END);
    if (!server->daemon) {
        fail(error, "cannot start the HTTP server");
        g_clear_pointer(&server, server_stop);
    }
    return server;
}

const char *server_url(const struct server *server)
{
    return server->url;
}

void server_stop(struct server *server)
{
    if (!server)
        return;
    if (server->daemon)
        MHD_stop_daemon(server->daemon);
    g_free(server->trace_path);
    g_free(server->cookie_name);
    g_free(server->diff);
    g_free(server->url);
    g_free(server);
}
