// C++20 coroutines on a poll() loop, announced through whywait.h: a fan-out, then a lock held
// across a timer, then a timer that is overdue because the loop is blocked.
// With an argument, it waits for a byte on standard input first.
#include <coroutine>
#include <deque>
#include <map>
#include <poll.h>
#include <vector>

#include "backend.h"
#include "whywait.h"

namespace
{
using Handle = std::coroutine_handle<>;

std::deque<Handle> ready; // NOLINT(cert-err58-cpp): a failure here should end the program
std::multimap<int64_t, Handle> timers;
std::map<int, Handle> readers;

void wake(Handle task)
{
    whywait_task_wake(task.address());
    ready.push_back(task);
}

// Suspends the task, and passes its handle to `park`.
template <typename Park> auto suspend(whywait_reason reason, const void *object, Park park)
{
    struct Awaiter : std::suspend_always {
        whywait_reason reason;
        const void *object;
        Park park;
        void await_suspend(Handle task)
        {
            park(task);
            whywait_task_suspend(task.address(), reason, object);
        }
    };
    return Awaiter{{}, reason, object, park};
}

struct Task {
    struct promise_type {
        Handle joiner;
        Task get_return_object()
        {
            return {std::coroutine_handle<promise_type>::from_promise(*this)};
        }
        std::suspend_always initial_suspend()
        {
            return {};
        }
        std::suspend_always final_suspend() noexcept
        {
            return {};
        }
        void return_void()
        {
            if (joiner)
                wake(joiner);
            whywait_task_end(get_return_object().handle.address());
        }
        void unhandled_exception()
        {
            abort();
        }
    };
    std::coroutine_handle<promise_type> handle;

    bool await_ready() const
    {
        return handle.done();
    }
    void await_suspend(Handle joiner) const
    {
        handle.promise().joiner = joiner;
        whywait_task_suspend(joiner.address(), WHYWAIT_TASK, nullptr);
    }
    void await_resume() const
    {
        whywait_task_join(handle.address());
    }
};

Task spawn(const char *name, Task task)
{
    whywait_task_spawn(task.handle.address(), name);
    ready.emplace_back(task.handle);
    return task;
}

void wait_for_events()
{
    std::vector<pollfd> descriptors;
    descriptors.reserve(readers.size());
    for (auto [descriptor, task] : readers)
        descriptors.push_back({descriptor, POLLIN, 0});
    timespec left =
        timespec_of(timers.empty() ? 0 : std::max(timers.begin()->first - now_ns(), 0L));
    ppoll(descriptors.data(), descriptors.size(), timers.empty() ? nullptr : &left, nullptr);
    for (pollfd descriptor : descriptors) {
        if (descriptor.revents) {
            ready.push_back(readers.extract(descriptor.fd).mapped());
            whywait_task_wake_io(ready.back().address());
        }
    }
    for (; !timers.empty() && timers.begin()->first <= now_ns(); timers.erase(timers.begin())) {
        whywait_task_wake_timer(timers.begin()->second.address(), timers.begin()->first);
        ready.push_back(timers.begin()->second);
    }
}

void run_until_done(Task root)
{
    while (!root.handle.done()) {
        if (ready.empty())
            wait_for_events();
        for (; !ready.empty(); ready.pop_front()) {
            whywait_task_run(ready.front().address());
            ready.front().resume();
        }
    }
    root.await_resume();
}

auto sleep_until(int64_t due)
{
    return suspend(WHYWAIT_RESULT, nullptr, [due](Handle task) { timers.emplace(due, task); });
}

Task call(const service *service)
{
    int connection = send_request(service);
    co_await suspend(WHYWAIT_RESULT, nullptr,
                     [connection](Handle task) { readers[connection] = task; });
    CHECK(receive_byte(connection) == '!');
}

Task checkout()
{
    std::vector<Task> calls;
    whywait_request_begin(&calls, "POST /checkout");
    calls.reserve(PARALLEL_CALLS);
    for (int i = 0; i < PARALLEL_CALLS; i++)
        calls.push_back(spawn(services[i].name, call(&services[i])));
    for (Task task : calls)
        co_await task;
    for (int i = PARALLEL_CALLS; i < SERVICES; i++)
        co_await spawn(services[i].name, call(&services[i]));
    whywait_request_end(&calls);
}

Handle lock_waiter;

Task hold_lock()
{
    co_await sleep_until(now_ns() + scaled_ns(100));
    report("holder", "done", now_ns());
    wake(lock_waiter);
}

Task wait_for_lock()
{
    co_await suspend(WHYWAIT_LOCK, &lock_waiter, [](Handle task) { lock_waiter = task; });
}

Task block()
{
    block_the_loop();
    co_return;
}

Task tick()
{
    int64_t due = now_ns() + scaled_ns(10);
    report("ticker", "due", due);
    spawn("blocker", block());
    co_await sleep_until(due);
}
} // namespace

int main(int count, char **)
{
    if (count > 1)
        receive_byte(STDIN_FILENO);
    start_services();
    run_until_done(spawn("checkout", checkout()));
    spawn("holder", hold_lock());
    run_until_done(spawn("waiter", wait_for_lock()));
    run_until_done(spawn("ticker", tick()));
}
