// Scenes that call a backend over loopback. A request is one byte: how many ms to take.
#include <poll.h>
#include <semaphore.h>

#include "stalls.h"

enum { MAX_CONNECTIONS = 64, POOL = 8 };

static int connections[MAX_CONNECTIONS], accepted[MAX_CONNECTIONS];
static long connection_count;
static void *(*serve)(void *);

static NOINLINE void query_database(long ms)
{
    sleep_ms(ms);
}

static void *answer(void *number)
{
    int connection = accepted[(long)number];
    for (char ms; (ms = receive_byte(connection)); send_byte(connection, ms))
        query_database(ms);
    return NULL;
}

static void be_backend(void)
{
    for (long i = 0; i < connection_count; i++)
        close(connections[i]);
    run_threads(serve, serve == answer ? connection_count : 1);
}

static void start_backend(long count, void *(*serve_one)(void *))
{
    for (; connection_count < count; connection_count++) {
        int ends[2];
        tcp_pair(ends);
        accepted[connection_count] = ends[0];
        connections[connection_count] = ends[1];
    }
    serve = serve_one;
    start_process("backend", be_backend);
    for (long i = 0; i < count; i++)
        close(accepted[i]);
    sleep_ms(10);
}

static NOINLINE void call(long connection, char ms)
{
    send_byte(connections[connection], ms);
    CHECK(receive_byte(connections[connection]) == ms);
}

static const char delays[] = {16, 24, 82, 30, 18};

// Both modes end with two calls that depend on the five.
void serial_calls(bool broken)
{
    start_backend(COUNT(delays), answer);
    int64_t sum = 0, longest = 0;
    for (size_t i = 0; broken && i < COUNT(delays); i++) {
        int64_t start = now_ns();
        call((long)i, delays[i]);
        int64_t took = now_ns() - start;
        sum += took;
        longest = took > longest ? took : longest;
    }
    for (size_t i = 0; !broken && i < COUNT(delays); i++)
        send_byte(connections[i], delays[i]);
    for (size_t i = 0; !broken && i < COUNT(delays); i++)
        receive_byte(connections[i]);
    report("calls", "saving", sum - longest);
    if (!broken) {
        call(0, 30);
        call(1, 20);
    }
}

static atomic_long next_job;
static long job_count, long_job = -1;
static _Atomic int64_t last_idle[2]; // when the last worker and the one before it ran out of jobs

static void *work(void *number)
{
    name_thread("worker");
    sleep_ms(long_job < 0 ? 30 : 0); // a handshake
    for (long job; (job = next_job++) < job_count;)
        call((long)number, job == long_job ? 120 : long_job < 0 ? 5 : 10);
    last_idle[1] = atomic_exchange(&last_idle[0], now_ns());
    return NULL;
}

void worker_pool(bool broken)
{
    job_count = broken ? 400 : MAX_CONNECTIONS;
    start_backend(broken ? POOL : MAX_CONNECTIONS, answer);
    int64_t start = now_ns();
    run_threads(work, connection_count);
    report("batch", "took", now_ns() - start);
}

void straggler(bool broken)
{
    job_count = broken ? 13 : 37;
    long_job = broken ? job_count - 1 : 0;
    start_backend(4, answer);
    run_threads(work, 4);
    report("job", "alone", last_idle[0] - last_idle[1]);
}

static sem_t permits;

static void *call_with_permit(void *number)
{
    name_thread("caller");
    CHECK(sem_wait(&permits) == 0);
    call((long)number, 30);
    sem_post(&permits);
    return NULL;
}

void semaphore_pool(bool broken)
{
    start_backend(24, answer);
    sem_init(&permits, 0, broken ? 4 : 24);
    run_threads(call_with_permit, 24);
}

static pthread_mutex_t pool_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t connection_returned = PTHREAD_COND_INITIALIZER;
static long spare[MAX_CONNECTIONS], spare_count;

static NOINLINE long check_out(void)
{
    pthread_mutex_lock(&pool_lock);
    while (!spare_count)
        pthread_cond_wait(&connection_returned, &pool_lock);
    long connection = spare[--spare_count];
    pthread_mutex_unlock(&pool_lock);
    return connection;
}

static void check_in(long connection)
{
    pthread_mutex_lock(&pool_lock);
    spare[spare_count++] = connection;
    pthread_mutex_unlock(&pool_lock);
    pthread_cond_signal(&connection_returned);
}

static void *call_through_pool(void *unused)
{
    name_thread("handler");
    long connection = check_out();
    call(connection, 30);
    check_in(connection);
    return unused;
}

void connection_pool(bool broken)
{
    start_backend(broken ? 3 : 18, answer);
    for (long i = 0; i < connection_count; i++)
        check_in(i);
    run_threads(call_through_pool, 18);
}

static long round_number;

static void *fetch(void *number)
{
    static const char *const names[] = {"cache", "search", "ranking"};
    long branch = (long)number;
    name_thread(names[branch]);
    bool is_slow = branch == (round_number % 3 ? 1 : 2);
    call(branch, is_slow ? 80 : 2);
    return NULL;
}

// `search` is the last in four rounds and `ranking` in two. Either threads call, or one polls.
void repeated_join(bool with_threads)
{
    start_backend(3, answer);
    for (; round_number < 6; round_number++) {
        if (with_threads) {
            run_threads(fetch, 3);
            continue;
        }
        for (long i = 0; i < 3; i++)
            send_byte(connections[i], i == (round_number % 3 ? 1 : 2) ? 80 : 2);
        for (long i = 0; i < 3; i++)
            receive_byte(connections[i]);
    }
}

static void *answer_pairs(void *unused)
{
    for (char part; (part = receive_byte(accepted[0]));)
        if (part == 'b')
            send_byte(accepted[0], 1);
    return unused;
}

static NOINLINE void send_header_then_body(void)
{
    send_byte(connections[0], 'h');
    send_byte(connections[0], 'b');
    CHECK(receive_byte(connections[0]));
}

void delayed_ack(bool broken)
{
    start_backend(1, answer_pairs);
    int no_delay = !broken;
    CHECK(setsockopt(connections[0], IPPROTO_TCP, TCP_NODELAY, &no_delay, sizeof(no_delay)) == 0);
    int64_t start = now_ns();
    for (int i = 0; i < 6; i++)
        send_header_then_body();
    report("calls", "took", now_ns() - start);
}

static void *answer_all_alone(void *unused)
{
    name_thread("registry");
    struct pollfd wanted[POOL];
    for (int i = 0; i < POOL; i++)
        wanted[i] = (struct pollfd){accepted[i], POLLIN, 0};
    while (poll(wanted, POOL, -1) > 0) {
        for (int i = 0; i < POOL; i++) {
            char ms = wanted[i].revents ? receive_byte(accepted[i]) : -1;
            if (!ms)
                return unused;
            if (ms > 0) {
                query_database(ms);
                send_byte(accepted[i], ms);
            }
        }
    }
    return unused;
}

static void *call_twice(void *number)
{
    name_thread("caller");
    for (int i = 0; i < 2; i++)
        call((long)number, 12);
    return NULL;
}

void busy_server(bool broken)
{
    start_backend(POOL, broken ? answer_all_alone : answer);
    run_threads(call_twice, POOL);
}

void idle_server(bool broken)
{
    (void)broken;
    start_backend(32, answer);
    for (long i = 0; i < 10; i++) {
        call(i, 2);
        sleep_ms(20);
    }
}
