#include "collector/broker.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAPPED_FILE = -1 };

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

enum { MAX_DESCRIPTORS = 2 };

union descriptor_message {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(MAX_DESCRIPTORS * sizeof(int))];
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

// Descriptors that did not come are -1.
static bool receive_message(int socket, void *bytes, size_t size, int descriptors[MAX_DESCRIPTORS])
{
    union descriptor_message control = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){bytes, size},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof(control)};
    descriptors[0] = descriptors[1] = -1;
    if (recvmsg(socket, &message, MSG_CMSG_CLOEXEC) <= 0)
        return false;
    if (CMSG_FIRSTHDR(&message))
        memcpy(descriptors, CMSG_DATA(&control.header), control.header.cmsg_len - CMSG_LEN(0));
    return true;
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

int open_regular(const char *path, bool follow)
{
    // Merely opening a device can have effects, so look first.
    int location = open(path, O_PATH | O_CLOEXEC | (follow ? 0 : O_NOFOLLOW)), file = -1;
    struct stat status;
    if (location < 0)
        return -1;
    if (fstat(location, &status) == 0 && S_ISREG(status.st_mode)) {
        g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", location);
        file = open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    }
    close(location);
    return file;
}

// On overlays and subvolumes the inode numbers may differ, but a size and time to the nanosecond
// identify a file as well.
static bool is_same_file(const struct file_identity *wanted, const struct file_identity *found)
{
    if (wanted->size)
        return wanted->size == found->size && wanted->mtime_ns == found->mtime_ns &&
               (wanted->inode == found->inode || wanted->mtime_ns > 1000000000);
    return !wanted->inode || wanted->inode == found->inode;
}

static int open_mapped(const struct request *request)
{
    g_autofree char *by_mapping = g_strdup_printf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64,
                                                  request->pid, request->start, request->end);
    g_autofree char *by_root = g_strdup_printf("/proc/%d/root%s", request->pid, request->path);
    g_autofree char *executable = g_strdup_printf("/proc/%d/exe", request->pid);
    const char *candidates[] = {by_mapping, by_root, request->path,
                                request->identity.inode ? executable : NULL};
    for (size_t i = 0; i < G_N_ELEMENTS(candidates) && candidates[i]; i++) {
        struct file_identity found;
        int file = open_regular(candidates[i], true);
        // /proc/PID/maps gives only an inode number, and its own link needs no check.
        if (file >= 0 && identity_of(file, &found) &&
            (is_same_file(&request->identity, &found) || (i == 0 && !request->identity.size)))
            return file;
        if (file >= 0)
            close(file);
    }
    return -1;
}

// The map is named by the pid that the process knows itself by, and must be its own file.
static int open_perf_map(int pid)
{
    g_autofree char *status_path = g_strdup_printf("/proc/%d/status", pid);
    g_autofree char *status = NULL;
    struct stat process, map;
    if (!g_file_get_contents(status_path, &status, NULL, NULL) || stat(status_path, &process) < 0)
        return -1;
    char *numbers = strstr(status, "\nNSpid:");
    long inner_pid = pid;
    for (char *next = numbers ? numbers + strlen("\nNSpid:") : ""; *next == '\t';)
        inner_pid = strtol(next, &next, 10);
    g_autofree char *path = g_strdup_printf("/proc/%d/root/tmp/perf-%ld.map", pid, inner_pid);
    int file = open_regular(path, false);
    if (file >= 0 && (fstat(file, &map) < 0 || map.st_uid != process.st_uid || map.st_nlink > 1)) {
        close(file);
        return -1;
    }
    return file;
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

static G_NORETURN void serve(int socket)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    // Holding the command's streams or the launch pipe would keep their readers waiting.
    if (dup2(socket, STDIN_FILENO) < 0)
        _exit(1);
    closefrom(STDIN_FILENO + 1);
    static union message message;
    int given[MAX_DESCRIPTORS];
    while (receive_message(STDIN_FILENO, &message, sizeof(message), given)) {
        if (given[1] < 0)
            message.open.path[sizeof(message.open.path) - 1] = '\0';
        int result = given[1] < 0 ? open_requested(&message.open)
                                  : uprobe_link_create(&message.attach, given[0], given[1]);
        send_message(STDIN_FILENO, &result, sizeof(result), &result, result >= 0);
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

static int receive_answer(struct broker *broker)
{
    int result, descriptors[MAX_DESCRIPTORS];
    if (!receive_message(broker->socket, &result, sizeof(result), descriptors))
        return -EPIPE;
    return result < 0 ? result : descriptors[0];
}

static int ask(struct broker *broker, const struct request *request)
{
    return send_message(broker->socket, request, sizeof(*request), &(int){0}, 0)
               ? receive_answer(broker)
               : -1;
}

int broker_attach(struct broker *broker, const struct uprobe_batch *batch, int program, int file)
{
    return send_message(broker->socket, batch, sizeof(*batch), (int[]){program, file}, 2)
               ? receive_answer(broker)
               : -errno;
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
