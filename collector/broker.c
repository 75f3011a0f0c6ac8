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

union descriptor_message {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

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
    struct request request;
    while (recv(STDIN_FILENO, &request, sizeof(request), 0) == sizeof(request)) {
        request.path[sizeof(request.path) - 1] = '\0';
        int file = open_requested(&request);
        union descriptor_message control = {
            .header = {CMSG_LEN(sizeof(file)), SOL_SOCKET, SCM_RIGHTS}};
        memcpy(CMSG_DATA(&control.header), &file, sizeof(file));
        struct msghdr reply = {.msg_iov = &(struct iovec){"", 1},
                               .msg_iovlen = 1,
                               .msg_control = &control,
                               .msg_controllen = file < 0 ? 0 : sizeof(control)};
        sendmsg(STDIN_FILENO, &reply, MSG_NOSIGNAL);
        if (file >= 0)
            close(file);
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
    char byte;
    union descriptor_message control = {0};
    struct msghdr reply = {.msg_iov = &(struct iovec){&byte, 1},
                           .msg_iovlen = 1,
                           .msg_control = &control,
                           .msg_controllen = sizeof(control)};
    int file = -1;
    if (send(broker->socket, request, sizeof(*request), MSG_NOSIGNAL) > 0 &&
        recvmsg(broker->socket, &reply, MSG_CMSG_CLOEXEC) > 0 && CMSG_FIRSTHDR(&reply))
        memcpy(&file, CMSG_DATA(&control.header), sizeof(file));
    return file;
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
