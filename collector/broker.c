#include "collector/broker.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <inttypes.h>
#include <linux/openat2.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/fsuid.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAPPED_FILE = -1, NOBODY = 65534 };

struct broker {
    int socket, pid;
};

struct request {
    int what; // MAPPED_FILE, or an enum process_file
    int pid;
    uint64_t start, end;
    struct file_identity identity;
    char path[PATH_MAX];
};

// A request to attach comes with the descriptors of its program and its file.
union message {
    struct request open;
    struct uprobe_batch attach;
};

enum { PROGRAM_AND_FILE = 2 };

union descriptor_message {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(MAX_LINKS_PER_BATCH * sizeof(int))];
};

static bool send_message(int socket, const void *bytes, size_t size, const int *descriptors,
                         size_t count)
{
    union descriptor_message control = {0};
    control.header = (struct cmsghdr){CMSG_LEN(count * sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(&control.header), descriptors, count * sizeof(int));
    struct msghdr message = {.msg_iov = &(struct iovec){(void *)bytes, size},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = count ? CMSG_SPACE(count * sizeof(int)) : 0};
    return sendmsg(socket, &message, MSG_NOSIGNAL) > 0;
}

// Returns how many descriptors came, of at most `room`, or -1.
static int receive_message(int socket, void *bytes, size_t size, int *descriptors, size_t room)
{
    union descriptor_message control = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){bytes, size},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_LEN(room * sizeof(int))};
    if (recvmsg(socket, &message, MSG_CMSG_CLOEXEC) <= 0)
        return -1;
    size_t length = CMSG_FIRSTHDR(&message) ? control.header.cmsg_len - CMSG_LEN(0) : 0;
    memcpy(descriptors, CMSG_DATA(&control.header), length);
    return (int)(length / sizeof(int));
}

bool identity_of(int descriptor, struct file_identity *identity)
{
    struct stat status;
    if (fstat(descriptor, &status) < 0)
        return false;
    *identity = (struct file_identity){status.st_ino, status.st_size,
                                       status.st_mtim.tv_sec * UINT64_C(1000000000) +
                                           status.st_mtim.tv_nsec};
    return true;
}

// Merely opening a device can have effects, so every file is first found with O_PATH.
static int reopen_if_regular(int location)
{
    struct stat status;
    int file = -1;
    if (location < 0)
        return -1;
    if (fstat(location, &status) == 0 && S_ISREG(status.st_mode)) {
        g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", location);
        file = open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    }
    close(location);
    return file;
}

int open_regular(const char *path, bool follow)
{
    return reopen_if_regular(open(path, O_PATH | O_CLOEXEC | (follow ? 0 : O_NOFOLLOW)));
}

// No symlink leads out of `root`, as an absolute one in a container otherwise would.
static int open_within(int root, const char *path, bool follow)
{
    enum { TRIES = 8 }; // a rename anywhere makes the kernel ask for another
    struct open_how how = {.flags = O_PATH | O_CLOEXEC | (follow ? 0 : O_NOFOLLOW),
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    int location = -1;
    for (int i = 0; location < 0 && i < TRIES && (!i || errno == EAGAIN); i++)
        location = (int)syscall(SYS_openat2, root, path, &how, sizeof(how));
    return reopen_if_regular(location);
}

// A process as it sees files and itself. One that has ended has no root, and is nobody.
struct outlook {
    int root;
    long user, group, pid;
};

static long last_number(const char *status, const char *field, long otherwise)
{
    char *next = status ? strstr(status, field) : NULL;
    for (next = next ? next + strlen(field) : ""; next[0] == '\t' && g_ascii_isdigit(next[1]);)
        otherwise = strtol(next, &next, 10);
    return otherwise;
}

static struct outlook outlook_of(int pid)
{
    g_autofree char *root = g_strdup_printf("/proc/%d/root", pid);
    g_autofree char *path = g_strdup_printf("/proc/%d/status", pid), *status = NULL;
    g_file_get_contents(path, &status, NULL, NULL);
    return (struct outlook){open(root, O_PATH | O_CLOEXEC), last_number(status, "\nUid:", NOBODY),
                            last_number(status, "\nGid:", NOBODY),
                            last_number(status, "\nNSpid:", pid)};
}

// Where only a path is known, the process could have put a symlink to anything there.
static int open_as(struct outlook process, int root, const char *path)
{
    setfsgid(process.group);
    setfsuid(process.user);
    int file = open_within(root, path, true);
    setfsuid(geteuid());
    setfsgid(getegid());
    return file;
}

// On overlays and subvolumes the inode numbers may differ, and a size and time to the nanosecond
// have to do. A process can copy those from a file that it may not read.
static bool is_same_file(const struct file_identity *wanted, int file, long user)
{
    struct file_identity found;
    struct stat status;
    if (!identity_of(file, &found) || fstat(file, &status) < 0)
        return false;
    if (!wanted->size)
        return !wanted->inode || wanted->inode == found.inode;
    bool is_no_secret = status.st_mode & S_IROTH || status.st_uid == user;
    return wanted->size == found.size && wanted->mtime_ns == found.mtime_ns &&
           (wanted->inode == found.inode || (wanted->mtime_ns > 1000000000 && is_no_secret));
}

static int open_mapped(const struct request *request)
{
    const struct file_identity *wanted = &request->identity;
    g_autofree char *by_mapping = g_strdup_printf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64,
                                                  request->pid, request->start, request->end);
    int file = open_regular(by_mapping, true);
    // /proc/PID/maps gives only an inode number, and its own link needs no check.
    if (file >= 0 && (!wanted->size || is_same_file(wanted, file, NOBODY)))
        return file;
    struct outlook process = outlook_of(request->pid);
    // A file of our own root can stand in only if it is known to be the same, or nothing else can.
    int roots[] = {process.root,
                   wanted->inode || process.root < 0 ? open("/", O_PATH | O_CLOEXEC) : -1};
    for (size_t i = 0; i < G_N_ELEMENTS(roots); i++) {
        file = wanted->size ? open_within(roots[i], request->path, true)
                            : open_as(process, roots[i], request->path);
        if (is_same_file(wanted, file, process.user))
            return file;
    }
    g_autofree char *executable = g_strdup_printf("/proc/%d/exe", request->pid);
    file = wanted->inode ? open_regular(executable, true) : -1;
    return is_same_file(wanted, file, process.user) ? file : -1;
}

// The map is named by the pid that the process knows itself by, and must be its own file.
static int open_perf_map(int pid)
{
    struct outlook process = outlook_of(pid);
    g_autofree char *path = g_strdup_printf("/tmp/perf-%ld.map", process.pid);
    int file = open_within(process.root, path, false);
    struct stat map;
    if (file < 0 || fstat(file, &map) < 0 || map.st_nlink > 1)
        return -1;
    // A server may have begun it before it gave up root.
    return map.st_uid == process.user || (!map.st_uid && map.st_mode & S_IROTH) ? file : -1;
}

static int open_requested(const struct request *request)
{
    static const char *const names[] = {"maps", "mem", "cmdline"};
    if (request->what == MAPPED_FILE)
        return open_mapped(request);
    if (request->what < 0 || request->what >= PROCESS_PERF_MAP)
        return open_perf_map(request->pid);
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", request->pid, names[request->what]);
    return open(path, O_RDONLY | O_CLOEXEC);
}

// An answer is a negative errno, or else how many descriptors it brings.
static void answer_open(struct request *request)
{
    request->path[sizeof(request->path) - 1] = '\0';
    int file = open_requested(request);
    send_message(STDIN_FILENO, &(int){file < 0 ? -ENOENT : 1}, sizeof(int), &file, file >= 0);
}

static void answer_attach(const struct uprobe_batch *batch, int program, int file)
{
    struct uprobe_links links;
    int result = uprobe_links_create(batch, program, file, &links) ?: (int)links.count;
    send_message(STDIN_FILENO, &result, sizeof(result), links.descriptors, links.count);
}

// Whatever a request has opened is closed after its answer.
static G_NORETURN void serve(int socket)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    // Holding the command's streams or the launch pipe would keep their readers waiting.
    if (dup2(socket, STDIN_FILENO) < 0)
        _exit(1);
    closefrom(STDIN_FILENO + 1);
    setgroups(0, NULL); // so that open_as() lends none of root's
    static union message message;
    int given[PROGRAM_AND_FILE], count;
    while ((count = receive_message(STDIN_FILENO, &message, sizeof(message), given,
                                    PROGRAM_AND_FILE)) >= 0) {
        if (count == PROGRAM_AND_FILE)
            answer_attach(&message.attach, given[0], given[1]);
        else
            answer_open(&message.open);
        closefrom(STDIN_FILENO + 1);
    }
    _exit(0);
}

struct broker *broker_start(GError **error)
{
    int ends[2];
    int pid = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0 ? -1 : fork();
    if (pid < 0) {
        fail(error, "cannot start the helper process: %s", g_strerror(errno));
        return NULL;
    }
    if (!pid)
        serve(ends[1]);
    close(ends[1]);
    return g_memdup2(&(struct broker){ends[0], pid}, sizeof(struct broker));
}

void broker_stop(struct broker *broker)
{
    if (!broker)
        return;
    close(broker->socket);
    waitpid(broker->pid, NULL, 0);
    g_free(broker);
}

int broker_pid(const struct broker *broker)
{
    return broker->pid;
}

static int ask(struct broker *broker, const struct request *request)
{
    int result, file = -1;
    if (send_message(broker->socket, request, sizeof(*request), &file, 0))
        receive_message(broker->socket, &result, sizeof(result), &file, 1);
    return file;
}

int broker_attach(struct broker *broker, const struct uprobe_batch *batch, int program, int file,
                  GArray *links, void (*meanwhile)(void *data), void *data)
{
    enum { MEANWHILE_MS = 2 };
    int result, made[MAX_LINKS_PER_BATCH];
    if (!send_message(broker->socket, batch, sizeof(*batch), (int[]){program, file},
                      PROGRAM_AND_FILE))
        return -errno;
    while (!poll(&(struct pollfd){.fd = broker->socket, .events = POLLIN}, 1, MEANWHILE_MS))
        meanwhile(data);
    int count = receive_message(broker->socket, &result, sizeof(result), made, G_N_ELEMENTS(made));
    if (count < 0)
        return -EPIPE;
    g_array_append_vals(links, made, count);
    return result > count ? -EMFILE : MIN(result, 0);
}

int broker_open_mapped(struct broker *broker, const struct mapped_file *file)
{
    struct request request = {MAPPED_FILE, file->pid, file->start, file->end, file->identity, ""};
    g_strlcpy(request.path, file->path, sizeof(request.path));
    return ask(broker, &request);
}

int broker_open_process(struct broker *broker, int pid, enum process_file file)
{
    return ask(broker, &(struct request){.what = file, .pid = pid});
}
