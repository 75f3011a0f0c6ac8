#include "collector/files.h"

#include <arpa/inet.h>
#include <string.h>
#include <sys/socket.h>

#include "store/id_map.h"

enum role { CARRIES_EITHER, CARRIES_REQUESTS, CARRIES_REPLIES };

// Reference-counted, since a key can come to mean a new channel while a file still has the old.
struct channel {
    uint32_t resource;
    uint64_t reader, writer; // the inodes of its ends, once seen
    uint32_t reverse;
    enum role role;
};

struct files {
    struct writer *writer;
    GHashTable *by_key;   // -> struct open_file
    GHashTable *channels; // -> struct channel
    GHashTable *by_name;  // -> resource
};

static void free_file(void *data)
{
    struct open_file *file = data;
    g_clear_pointer(&file->inbound, g_rc_box_release);
    g_clear_pointer(&file->outbound, g_rc_box_release);
    g_free(file->name);
    g_free(file);
}

struct files *files_new(struct writer *writer)
{
    struct files *files = g_new(struct files, 1);
    *files = (struct files){writer, id_map_new(free_file), id_map_new(g_rc_box_release),
                            g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
    return files;
}

void files_free(struct files *files)
{
    if (!files)
        return;
    g_hash_table_unref(files->by_key);
    g_hash_table_unref(files->channels);
    g_hash_table_unref(files->by_name);
    g_free(files);
}

static char *path_of(const struct reversed_path *path)
{
    GString *text = g_string_new(NULL);
    const char *end = path->components + MIN(path->length, sizeof(path->components));
    for (const char *part = path->components; part < end; part += strlen(part) + 1)
        g_string_prepend_c(g_string_prepend(text, part), '/');
    if (!text->len)
        g_string_append_c(text, '/');
    // Pipes and anonymous files have a name, but no place in the tree.
    if (!path->complete && !strchr(text->str + 1, '/'))
        g_string_erase(text, 0, 1);
    else if (!path->complete)
        g_string_prepend(text, "...");
    return g_string_free(text, false);
}

static char *address_text(const uint8_t *bytes, uint16_t port)
{
    struct in6_addr address;
    char text[INET6_ADDRSTRLEN];
    memcpy(&address, bytes, sizeof(address));
    if (IN6_IS_ADDR_V4MAPPED(&address))
        return g_strdup_printf("%s:%u", inet_ntop(AF_INET, bytes + 12, text, sizeof(text)), port);
    return g_strdup_printf("[%s]:%u", inet_ntop(AF_INET6, bytes, text, sizeof(text)), port);
}

static char *unix_name(const struct socket_addresses *socket)
{
    const char *name = socket->unix_name;
    size_t size = sizeof(socket->unix_name);
    if (name[0])
        return g_strndup(name, size);
    return name[1] ? g_strdup_printf("@%.*s", (int)size - 1, name + 1) : NULL;
}

static struct channel *channel_at(struct files *files, uint64_t key, bool fresh)
{
    struct channel *channel = id_map_get(files->channels, key);
    if (!channel || fresh) {
        channel = g_rc_box_new0(struct channel);
        channel->resource = writer_resource(files->writer, NULL);
        id_map_put(files->channels, key, channel);
    }
    return channel;
}

// Addresses and ports are reused, so an end that another socket has claimed means a new channel.
static struct channel *claim(struct files *files, uint64_t key, uint64_t inode, bool writing,
                             bool exclusive)
{
    struct channel *channel = channel_at(files, key, false);
    uint64_t holder = writing ? channel->writer : channel->reader;
    if (exclusive && holder && holder != inode)
        channel = channel_at(files, key, true);
    *(writing ? &channel->writer : &channel->reader) = inode;
    return g_rc_box_acquire(channel);
}

static void name_channel(struct files *files, struct channel *channel, struct resource resource)
{
    resource.peer_traced = channel->reader && channel->writer;
    writer_describe_resource(files->writer, channel->resource, &resource);
}

// A channel's peer is its writer's address; but if only one end is traced, the other end's.
static void name_connection(struct files *files, struct open_file *file,
                            const struct socket_addresses *socket)
{
    bool is_tcp = file->type == FILE_TCP;
    g_autofree char *local = is_tcp ? address_text(socket->local, socket->local_port) : NULL;
    g_autofree char *remote =
        is_tcp ? address_text(socket->remote, socket->remote_port) : unix_name(socket);
    g_autofree char *in =
        is_tcp ? g_strdup_printf("tcp %s -> %s", remote, local) : g_strdup(file->name);
    g_autofree char *out = is_tcp ? g_strdup_printf("tcp %s -> %s", local, remote) : g_strdup(in);
    name_channel(files, file->inbound, (struct resource){in, remote, socket->peer_pid, false});
    if (file->outbound)
        name_channel(files, file->outbound,
                     (struct resource){out, is_tcp && file->outbound->reader ? local : remote,
                                       socket->peer_pid, false});
}

// Where only one end of an earlier connection was traced, its other end was never claimed.
static void retire_stale(struct files *files, const struct file_record *record)
{
    const struct socket_addresses *socket = &record->socket;
    const struct channel *in = id_map_get(files->channels, record->inbound);
    const struct channel *out = id_map_get(files->channels, record->outbound);
    uint32_t peer = socket->peer_inode;
    if (in && in->writer &&
        (peer ? (uint32_t)in->writer != peer : socket->accepted && in->role == CARRIES_REPLIES))
        id_map_remove(files->channels, record->inbound);
    if (out && out->reader &&
        (peer ? (uint32_t)out->reader != peer : socket->accepted && out->role == CARRIES_REQUESTS))
        id_map_remove(files->channels, record->outbound);
}

static void connect_socket(struct files *files, struct open_file *file,
                           const struct file_record *record)
{
    const struct socket_addresses *socket = &record->socket;
    uint64_t inode = record->identity.inode;
    if (file->type == FILE_UNIX && socket->type != SOCK_DGRAM && record->outbound)
        retire_stale(files, record);
    file->inbound = claim(files, record->inbound, inode, false, true);
    if (record->outbound) {
        file->outbound = claim(files, record->outbound, inode, true, socket->type != SOCK_DGRAM);
        file->outbound->reverse = file->inbound->resource;
        if (socket->accepted && socket->type != SOCK_DGRAM) {
            file->inbound->role = CARRIES_REQUESTS;
            file->outbound->role = CARRIES_REPLIES;
        }
    }
    name_connection(files, file, socket);
}

static void describe_socket(struct files *files, struct open_file *file,
                            const struct file_record *record)
{
    const struct socket_addresses *socket = &record->socket;
    g_autofree char *local = address_text(socket->local, socket->local_port);
    g_autofree char *remote = address_text(socket->remote, socket->remote_port);
    g_autofree char *path = unix_name(socket);
    const char *kind = file->type == FILE_UNIX           ? "unix"
                       : file->type == FILE_TCP          ? "tcp"
                       : socket->protocol == IPPROTO_UDP ? "udp"
                                                         : "socket";
    file->cause = CAUSE_SOCKET;
    if (socket->listening)
        file->name = g_strdup_printf("%s listener %s", kind, path ?: local);
    else if (path || socket->local_port)
        file->name = g_strdup_printf("%s %s", kind, path ?: (socket->remote_port ? remote : local));
    else
        file->name = g_strdup_printf("%s:[%llu]", kind, record->identity.inode);

    if (!socket->listening &&
        (file->type == FILE_UNIX || (file->type == FILE_TCP && socket->remote_port))) {
        connect_socket(files, file, record);
    } else if (socket->remote_port) {
        file->resource = writer_resource(files->writer, NULL);
        writer_describe_resource(files->writer, file->resource,
                                 &(struct resource){.name = file->name, .peer = remote});
    }
}

static enum cause cause_of_anonymous(const char *name)
{
    return strcmp(name, "timerfd") == 0    ? CAUSE_TIMER
           : strcmp(name, "signalfd") == 0 ? CAUSE_SIGNAL
           : strcmp(name, "pidfd") == 0    ? CAUSE_JOIN
           : strcmp(name, "io_uring") == 0 ? CAUSE_IO_URING
                                           : CAUSE_EVENT;
}

static void describe_file(struct files *files, struct open_file *file,
                          const struct file_record *record)
{
    g_autofree char *path = path_of(&record->path);
    switch (file->type) {
    case FILE_PIPE:
        file->cause = CAUSE_PIPE;
        file->name = path[0] && path[1] ? g_strconcat("fifo ", path, NULL)
                                        : g_strdup_printf("pipe:[%llu]", record->identity.inode);
        break;
    case FILE_PIDFD:
        file->name = g_strdup("pidfd");
        file->cause = CAUSE_JOIN;
        break;
    case FILE_EVENTFD:
    case FILE_ANONYMOUS:
        file->name = g_strdup(g_strstrip(g_strdelimit(path, "[]/", ' ')));
        file->cause = cause_of_anonymous(file->name);
        break;
    default:
        file->cause = file->type == FILE_DEVICE ? CAUSE_DEVICE : CAUSE_DISK;
        file->name = g_steal_pointer(&path);
    }
    if (file->type == FILE_PIPE || file->type == FILE_EVENTFD) {
        file->inbound = g_rc_box_acquire(channel_at(files, record->inbound, false));
        file->outbound = g_rc_box_acquire(file->inbound);
        name_channel(files, file->inbound, (struct resource){.name = file->name});
    }
}

void files_describe(struct files *files, const struct file_record *record)
{
    struct open_file *file = g_new0(struct open_file, 1);
    file->type = record->type;
    file->identity = record->identity;
    (file->type >= FILE_UNIX ? describe_socket : describe_file)(files, file, record);
    id_map_put(files->by_key, record->key, file);
}

struct open_file *files_find(struct files *files, uint64_t key)
{
    return key ? id_map_get(files->by_key, key) : NULL;
}

uint32_t files_named(struct files *files, const char *name)
{
    uint32_t resource = GPOINTER_TO_SIZE(g_hash_table_lookup(files->by_name, name));
    if (!resource) {
        resource = writer_resource(files->writer, name);
        g_hash_table_insert(files->by_name, g_strdup(name), GSIZE_TO_POINTER(resource));
    }
    return resource;
}

uint32_t files_resource(struct files *files, struct open_file *file, bool writing)
{
    const struct channel *channel = writing ? file->outbound : file->inbound;
    if (!channel && !file->resource)
        file->resource = files_named(files, file->name);
    return channel ? channel->resource : file->resource;
}

uint32_t files_channel_resource(struct files *files, uint64_t channel_key)
{
    const struct channel *channel = id_map_get(files->channels, channel_key);
    return channel ? channel->resource : 0;
}

static void route(const struct channel *channel, struct event *event)
{
    bool sending = event->kind == EVENT_SEND || event->kind == EVENT_HELD;
    event->resource = channel->resource;
    event->reverse = sending ? channel->reverse : 0;
    if (channel->role == (sending ? CARRIES_REPLIES : CARRIES_REQUESTS))
        event->flags |= EVENT_SERVER;
}

bool files_route(struct files *files, uint64_t file_key, struct event *event)
{
    struct open_file *file = files_find(files, file_key);
    bool reading = event->kind == EVENT_CONSUME;
    struct channel *channel = !file ? NULL : reading ? file->inbound : file->outbound;
    if (!channel)
        return false;
    // Where no accept tells the ends apart, the one that speaks first is the client.
    if (file->cause == CAUSE_SOCKET && file->outbound && channel->role == CARRIES_EITHER &&
        (!reading || event->flags & EVENT_OPENING)) {
        file->inbound->role = reading ? CARRIES_REQUESTS : CARRIES_REPLIES;
        file->outbound->role = reading ? CARRIES_REPLIES : CARRIES_REQUESTS;
    }
    event->cause = file->cause;
    event->flags |= file->type == FILE_TCP ? EVENT_POSITIONED : 0;
    // One read of an eventfd takes all its writes.
    event->flags |= file->type == FILE_EVENTFD && reading ? EVENT_UNKNOWN_LENGTH : 0;
    route(channel, event);
    return true;
}

bool files_route_tcp(struct files *files, uint64_t channel_key, struct event *event)
{
    // Data can arrive on a connection that has not been accepted yet.
    const struct channel *channel = event->kind == EVENT_ARRIVE
                                        ? channel_at(files, channel_key, false)
                                        : id_map_get(files->channels, channel_key);
    if (!channel)
        return false;
    event->cause = CAUSE_SOCKET;
    event->flags |= EVENT_POSITIONED;
    route(channel, event);
    return true;
}
