// Hangs in several ways at once. With an argument it is then killed; otherwise it says it is ready.
#include <signal.h>
#include <stdatomic.h>
#include <sys/file.h>

#include "../workload.h"

static pthread_mutex_t accounts_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t ledger_lock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_mutex_t orphaned_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int holders, stuck_count, stuck[8];

static void about_to_hang(void)
{
    stuck[stuck_count++] = gettid();
}

static void await_both_holders(void)
{
    while (holders < 2)
        sleep_ms(1);
    about_to_hang();
}

static NOINLINE void *transfer(void *unused)
{
    name_thread("teller");
    pthread_mutex_lock(&accounts_lock);
    holders++;
    await_both_holders();
    pthread_rwlock_rdlock(&ledger_lock);
    KEEP_FRAME();
    return unused;
}

static NOINLINE void *audit(void *unused)
{
    name_thread("auditor");
    pthread_rwlock_wrlock(&ledger_lock);
    holders++;
    await_both_holders();
    pthread_mutex_lock(&accounts_lock);
    KEEP_FRAME();
    return unused;
}

static void *leave_early(void *unused)
{
    name_thread("leaver");
    pthread_mutex_lock(&orphaned_lock);
    return unused;
}

static void *inherit(void *unused)
{
    name_thread("heir");
    about_to_hang();
    pthread_mutex_lock(&orphaned_lock);
    KEEP_FRAME();
    return unused;
}

static void lock_file(void)
{
    flock(open("hung.lock", O_CREAT | O_RDWR, 0600), LOCK_EX);
}

static void lock_file_until_orphaned(void)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    lock_file();
}

static void *watch(void *then_die)
{
    name_thread("watchdog");
    for (int i = 0; i < 5; i++) {
        while (!stuck[i])
            sleep_ms(1);
        await_state(stuck[i], 'S');
    }
    sleep_ms(100);
    if (then_die)
        raise(SIGKILL);
    report("hung", "child", stuck[0]);
    report("hung", "ready", 1);
    receive_byte(STDIN_FILENO);
    _exit(EXIT_SUCCESS);
}

int main(int count, char **arguments)
{
    alarm(120); // whatever becomes of the test
    lock_file();
    stuck[stuck_count++] = start_process("filer", lock_file_until_orphaned);
    pthread_join(start_thread(leave_early, NULL), NULL);
    pthread_t teller = start_thread(transfer, NULL);
    start_thread(audit, NULL);
    start_thread(inherit, NULL);
    start_thread(watch, count > 1 ? arguments : NULL);
    about_to_hang();
    pthread_join(teller, NULL);
}
