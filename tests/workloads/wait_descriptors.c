// Each way to wait on a pipe, socket or eventfd, directly and among other descriptors.
#include <linux/io_uring.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include "scene.h"

// The waiter has ends[0] to read, or ends[1] to fill.
static int ends[2], quiet[2];
static struct sockaddr_in address;
static char bulk[1 << 16];

static void report_inode(void)
{
    struct stat status;
    CHECK(fstat(ends[0], &status) == 0);
    report(scene->name, "id", (int64_t)status.st_ino);
}

static void open_pipe(void)
{
    CHECK(pipe(ends) == 0);
    report_inode();
}

static void open_unix(void)
{
    struct sockaddr_un name = {AF_UNIX, ""};
    snprintf(name.sun_path, sizeof(name.sun_path), "%s.sock", scene->name);
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    ends[1] = socket(AF_UNIX, SOCK_STREAM, 0);
    CHECK(bind(listener, (struct sockaddr *)&name, sizeof(name)) == 0 && listen(listener, 1) == 0 &&
          connect(ends[1], (struct sockaddr *)&name, sizeof(name)) == 0);
    ends[0] = accept(listener, NULL, NULL);
}

static void open_tcp(void)
{
    report(scene->name, "id", tcp_pair(ends));
}

static void open_listener(void)
{
    ends[0] = listen_on_loopback(&address);
    report(scene->name, "id", ntohs(address.sin_port));
}

static void open_eventfd(void)
{
    ends[0] = ends[1] = eventfd(0, 0);
}

static void receive(void)
{
    CHECK(read(ends[0], bulk, sizeof(uint64_t)) >= 0);
}

static void send_word(void)
{
    CHECK(write(ends[1], &(uint64_t){1}, sizeof(uint64_t)) > 0);
}

static void hang_up(void)
{
    close(ends[1]);
}

static void accept_one(void)
{
    CHECK(accept(ends[0], NULL, NULL) >= 0);
}

static void connect_one(void)
{
    CHECK(connect(socket(AF_INET, SOCK_STREAM, 0), (struct sockaddr *)&address, sizeof(address)) ==
          0);
}

static void overfill(void)
{
    setsockopt(ends[1], SOL_SOCKET, SO_SNDBUF, &(int){sizeof(bulk)}, sizeof(int));
    for (int i = 0; i < 32; i++)
        CHECK(write(ends[1], bulk, sizeof(bulk)) > 0);
    hang_up();
}

static void drain(void)
{
    static char sink[sizeof(bulk)];
    while (read(ends[0], sink, sizeof(sink)) > 0)
        continue;
}

static void by_epoll(void)
{
    int epoll = epoll_create1(0), watched[] = {quiet[0], ends[0], quiet[1]};
    struct epoll_event event = {.events = EPOLLIN};
    for (size_t i = 0; i < COUNT(watched); i++)
        CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, watched[i], &event) == 0);
    CHECK(epoll_wait(epoll, &event, 1, -1) == 1);
}

static void by_poll(void)
{
    struct pollfd watched[] = {{quiet[0], POLLIN, 0}, {ends[0], POLLIN, 0}};
    CHECK(poll(watched, COUNT(watched), -1) > 0);
}

static void by_select(void)
{
    fd_set watched;
    FD_ZERO(&watched);
    FD_SET(quiet[0], &watched);
    FD_SET(ends[0], &watched);
    CHECK(select(ends[0] + 1, &watched, NULL, NULL, NULL) > 0);
}

// Batch threads on one CPU do not preempt each other, so the waiter finds both descriptors ready.
static void open_rivals(void)
{
    stay_on_this_cpu();
    CHECK(sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0}) == 0 && pipe(quiet) == 0);
    (strstr(scene->name, "tcp") ? open_tcp : open_pipe)();
}

static void send_on_both(void)
{
    send_word();
    send_byte(quiet[1], '!');
}

static void by_io_uring(void)
{
    struct io_uring_params layout = {0};
    int ring = (int)syscall(SYS_io_uring_setup, 1, &layout);
    CHECK(ring >= 0);
    char *queue = mmap(NULL, layout.sq_off.array + sizeof(unsigned), PROT_READ | PROT_WRITE,
                       MAP_SHARED, ring, IORING_OFF_SQ_RING);
    struct io_uring_sqe *request =
        mmap(NULL, sizeof(*request), PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQES);
    CHECK(queue != MAP_FAILED && request != MAP_FAILED);
    *request = (struct io_uring_sqe){
        .opcode = IORING_OP_READ, .fd = ends[0], .addr = (uintptr_t)bulk, .len = 1};
    *(_Atomic unsigned *)(queue + layout.sq_off.tail) = 1;
    CHECK(syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0) == 1);
}

int main(void)
{
    static const struct scene scenes[] = {
        {"pipe", open_pipe, receive, send_word},
        {"pipe_end", open_pipe, receive, hang_up},
        {"unix", open_unix, receive, send_word},
        {"tcp", open_tcp, receive, send_word},
        {"tcp_end", open_tcp, receive, hang_up},
        {"accept", open_listener, accept_one, connect_one},
        {"eventfd", open_eventfd, receive, send_word},
        {"full_pipe", open_pipe, overfill, drain},
        {"full_unix", open_unix, overfill, drain},
        {"full_tcp", open_tcp, overfill, drain},
        {"epoll_pipe", open_pipe, by_epoll, send_word},
        {"epoll_tcp", open_tcp, by_epoll, send_word},
        {"epoll_eventfd", open_eventfd, by_epoll, send_word},
        {"poll_pipe", open_pipe, by_poll, send_word},
        {"poll_tcp", open_tcp, by_poll, send_word},
        {"select_unix", open_unix, by_select, send_word},
        {"io_uring", open_pipe, by_io_uring, send_word},
        {"poll_both", open_rivals, by_poll, send_on_both},
        {"poll_both_tcp", open_rivals, by_poll, send_on_both},
        {"select_both", open_rivals, by_select, send_on_both},
    };
    CHECK(pipe(quiet) == 0);
    play(scenes, COUNT(scenes));
    return EXIT_SUCCESS;
}
