// Each way to wait for another thread or process, without a descriptor to read.
#include <linux/futex.h>
#include <poll.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/syscall.h>

#include "scene.h"

static pthread_mutex_t plain_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t shared_lock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t meeting;
static _Atomic int bare_word;
static int gate[2], locked_file;
static pthread_t joined;
static pid_t child;

static void lock_mutex(void)
{
    pthread_mutex_lock(&plain_mutex);
}

static void unlock_mutex(void)
{
    pthread_mutex_unlock(&plain_mutex);
}

static void pass_mutex(void)
{
    lock_mutex();
    unlock_mutex();
}

static void lock_for_writing(void)
{
    pthread_rwlock_wrlock(&shared_lock);
}

static void lock_for_reading(void)
{
    pthread_rwlock_rdlock(&shared_lock);
}

static void unlock_shared(void)
{
    pthread_rwlock_unlock(&shared_lock);
}

static void await_change(void)
{
    lock_mutex();
    pthread_cond_wait(&changed, &plain_mutex);
    unlock_mutex();
}

static void announce_change(void)
{
    pthread_cond_signal(&changed);
}

static void meet(void)
{
    pthread_barrier_wait(&meeting);
}

static void await_word(void)
{
    syscall(SYS_futex, &bare_word, FUTEX_WAIT_PRIVATE, 0, NULL);
}

static void set_word(void)
{
    bare_word = 1;
    syscall(SYS_futex, &bare_word, FUTEX_WAKE_PRIVATE, 1);
}

static void pass_gate(void)
{
    receive_byte(gate[0]);
}

static void open_gate(void)
{
    send_byte(gate[1], '!');
}

static void *end_at_gate(void *unused)
{
    name_thread("joined");
    pass_gate();
    return unused;
}

static void start_joined(void)
{
    joined = start_thread(end_at_gate, NULL);
}

static void join(void)
{
    pthread_join(joined, NULL);
}

static void *idle(void *unused)
{
    name_thread("bystander");
    pause();
    return unused;
}

// The other thread is the last to die, and so is the one that tells the parent.
static void be_child(void)
{
    start_thread(idle, NULL);
    pass_gate();
}

static void start_child(void)
{
    child = start_process(strcmp(scene->name, "child") == 0 ? "reaped" : "watched", be_child);
}

static void reap(void)
{
    CHECK(waitpid(child, NULL, 0) == child);
}

static void await_pidfd(void)
{
    CHECK(poll(&(struct pollfd){(int)syscall(SYS_pidfd_open, child, 0), POLLIN, 0}, 1, -1) == 1);
}

static void await_signal(void)
{
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &wanted, NULL);
    CHECK(sigwaitinfo(&wanted, NULL) == SIGUSR1);
}

static void send_signal(void)
{
    pthread_kill(waiter_thread, SIGUSR1);
}

static void do_nothing(int signal)
{
    (void)signal;
}

static void sleep_until_interrupted(void)
{
    signal(SIGUSR1, do_nothing);
    sleep(1000);
}

static void lock_file(void)
{
    locked_file = open("locked", O_RDWR | O_CREAT, 0600);
    CHECK(flock(locked_file, LOCK_EX) == 0);
}

static void lock_file_again(void)
{
    CHECK(flock(open("locked", O_RDWR), LOCK_EX) == 0);
}

static void unlock_file(void)
{
    flock(locked_file, LOCK_UN);
}

int main(void)
{
    static const struct scene scenes[] = {
        {"mutex", lock_mutex, pass_mutex, unlock_mutex},
        {"rwlock", lock_for_writing, lock_for_reading, unlock_shared},
        {"condition", NULL, await_change, announce_change},
        {"barrier", NULL, meet, meet},
        {"bare_futex", NULL, await_word, set_word},
        {"join", start_joined, join, open_gate},
        {"child", start_child, reap, open_gate},
        {"pidfd", start_child, await_pidfd, open_gate},
        {"sigwait", NULL, await_signal, send_signal},
        {"interrupted", NULL, sleep_until_interrupted, send_signal},
        {"flock", lock_file, lock_file_again, unlock_file},
    };
    CHECK(pipe(gate) == 0 && pthread_barrier_init(&meeting, NULL, 2) == 0);
    play(scenes, COUNT(scenes));
    return EXIT_SUCCESS;
}
