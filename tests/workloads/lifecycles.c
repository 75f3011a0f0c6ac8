// Threads and processes that come and go in awkward ways: lifecycles SCENE.
#include "workload.h"

static void *exec_job(void *unused)
{
    name_thread("usurper");
    sleep_ms(20);
    execl("/proc/self/exe", "lifecycles", "successor", NULL);
    return unused;
}

static NOINLINE void successor(void)
{
    name_thread("successor");
    sleep_ms(100);
}

static void exec_from_thread(void)
{
    start_thread(exec_job, NULL);
    pause();
}

static void nap(void)
{
    sleep_ms(10);
}

static void nothing(void)
{
}

static void storm(void)
{
    for (int i = 0; i < 250; i++) {
        for (int j = 0; j < 4; j++)
            start_process("mayfly", nothing);
        while (wait(NULL) > 0)
            continue;
    }
}

// It must be process 1 of a PID namespace of its own, where it may choose the next pid.
static void reuse_pids(void)
{
    CHECK(getpid() == 1);
    for (int i = 0; i < 3; i++) {
        int file = open("/proc/sys/kernel/ns_last_pid", O_WRONLY);
        CHECK(write(file, "99", 2) == 2);
        close(file);
        CHECK(waitpid(start_process("namesake", nap), NULL, 0) == 100);
    }
}

static void serve_until_input_ends(void)
{
    receive_byte(STDIN_FILENO);
    report("daemon", "alive", 1);
}

static void leave_daemon(void)
{
    start_process("daemon", serve_until_input_ends);
    sleep_ms(20);
}

static NOINLINE void after_deletion(void)
{
    char path[256] = "";
    CHECK(readlink("/proc/self/exe", path, sizeof(path) - 1) > 0 && unlink(path) == 0);
    report("deleted", "pid", getpid());
    receive_byte(STDIN_FILENO);
    KEEP_FRAME();
}

int main(int count, char **words)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } scenes[] = {{"exec_from_thread", exec_from_thread},
                  {"successor", successor},
                  {"storm", storm},
                  {"reuse_pids", reuse_pids},
                  {"daemon", leave_daemon},
                  {"deleted", after_deletion}};
    for (size_t i = 0; count == 2 && i < COUNT(scenes); i++) {
        if (strcmp(scenes[i].name, words[1]) == 0) {
            scenes[i].run();
            return EXIT_SUCCESS;
        }
    }
    return EXIT_FAILURE;
}
