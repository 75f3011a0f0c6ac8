// Callback tasks on libuv, announced through whywait.h: a fan-out, then a lock held across a
// timer, then a timer that is overdue because the loop is blocked.
#include <uv.h>

#include "backend.h"
#include "whywait.h"

struct task {
    void (*resume)(struct task *); // its next stretch
    struct service *service;
    struct task *parent;
    int children;
    uv_timer_t timer;
    uv_idle_t turn;
    uv_tcp_t connection;
    int64_t due_ns;
};

static void run(struct task *task)
{
    whywait_task_run(task);
    task->resume(task);
}

static void on_turn(uv_idle_t *turn)
{
    uv_idle_stop(turn);
    run(turn->data);
}

static void wake(struct task *task)
{
    whywait_task_wake(task);
    uv_idle_start(&task->turn, on_turn);
}

static void spawn(struct task *task, const char *name, void (*start)(struct task *))
{
    task->resume = start;
    task->timer.data = task->turn.data = task->connection.data = task;
    uv_timer_init(uv_default_loop(), &task->timer);
    uv_idle_init(uv_default_loop(), &task->turn);
    whywait_task_spawn(task, name);
    uv_idle_start(&task->turn, on_turn);
}

static void suspend(struct task *task, enum whywait_reason reason, const void *object,
                    void (*next)(struct task *))
{
    task->resume = next;
    whywait_task_suspend(task, reason, object);
}

static void end(struct task *task)
{
    if (task->parent && !--task->parent->children)
        wake(task->parent);
    whywait_task_end(task);
}

static void on_timer(uv_timer_t *timer)
{
    struct task *task = timer->data;
    whywait_task_wake_timer(task, task->due_ns);
    run(task);
}

static void sleep_then(struct task *task, long ms, void (*next)(struct task *))
{
    uv_update_time(uv_default_loop());
    task->due_ns = now_ns() + scaled_ns(ms);
    uv_timer_start(&task->timer, on_timer, scaled_ns(ms) / MILLISECOND + 1, 0);
    suspend(task, WHYWAIT_RESULT, NULL, next);
}

// libuv asks for a buffer just before it reads, so this is where the task begins to run.
static void before_read(uv_handle_t *connection, size_t wanted, uv_buf_t *buffer)
{
    static char space[16];
    (void)wanted;
    *buffer = uv_buf_init(space, sizeof(space));
    whywait_task_wake_io(connection->data);
    whywait_task_run(connection->data);
}

static void after_read(uv_stream_t *connection, ssize_t size, const uv_buf_t *buffer)
{
    (void)buffer;
    CHECK(size == 1);
    uv_read_stop(connection);
    end(connection->data);
}

static void call(struct task *task)
{
    uv_tcp_init(uv_default_loop(), &task->connection);
    uv_tcp_open(&task->connection, send_request(task->service));
    uv_read_start((uv_stream_t *)&task->connection, before_read, after_read);
    suspend(task, WHYWAIT_RESULT, NULL, NULL);
}

static void checkout(struct task *task)
{
    static struct task calls[SERVICES];
    static int started, joined;
    if (!started)
        whywait_request_begin(task, "POST /checkout");
    while (joined < started)
        whywait_task_join(&calls[joined++]);
    if (started == SERVICES) {
        whywait_request_end(task);
        end(task);
        return;
    }
    for (int last = started ? started + 1 : PARALLEL_CALLS; started < last; started++) {
        calls[started] = (struct task){.service = &services[started], .parent = task};
        task->children++;
        spawn(&calls[started], services[started].name, call);
    }
    suspend(task, WHYWAIT_TASK, NULL, checkout);
}

static struct task *lock_waiter;

static void release_lock(struct task *task)
{
    report("holder", "done", now_ns());
    wake(lock_waiter);
    end(task);
}

static void hold_lock(struct task *task)
{
    sleep_then(task, 100, release_lock);
}

static void wait_for_lock(struct task *task)
{
    lock_waiter = task;
    suspend(task, WHYWAIT_LOCK, &lock_waiter, end);
}

static void tick(struct task *task)
{
    sleep_then(task, 10, end);
    report("ticker", "due", task->due_ns);
}

static void block(struct task *task)
{
    block_the_loop();
    end(task);
}

static void start_blocker(struct task *task)
{
    static struct task blocker;
    spawn(&blocker, "blocker", block);
    tick(task);
}

int main(void)
{
    static struct task root, holder, waiter, ticker;
    start_services();
    spawn(&root, "checkout", checkout);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    whywait_task_join(&root);

    spawn(&holder, "holder", hold_lock);
    spawn(&waiter, "waiter", wait_for_lock);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    whywait_task_join(&waiter);

    spawn(&ticker, "ticker", start_blocker);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    whywait_task_join(&ticker);
    return EXIT_SUCCESS;
}
