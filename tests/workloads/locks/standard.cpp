// One collision on each of C++'s locks.
#include <atomic>
#include <mutex>
#include <shared_mutex>
#include <thread>

#include <fstream>
#include <string>
#include <unistd.h>

static std::mutex cpp_mutex;
static std::shared_mutex cpp_shared;

static bool is_asleep(pid_t tid)
{
    std::string line;
    std::getline(std::ifstream("/proc/" + std::to_string(tid) + "/stat"), line);
    // Its state says that it sleeps a little before it does.
    return line.find(") S") != std::string::npos &&
           std::ifstream("/proc/" + std::to_string(tid) + "/syscall").get() != 'r';
}

template <class Guard, class Lock> static void collide(Lock &lock)
{
    std::atomic<pid_t> tid = 0;
    lock.lock();
    std::thread waiter([&] {
        tid = gettid();
        Guard guard(lock);
    });
    while (!tid || !is_asleep(tid))
        usleep(1000);
    lock.unlock();
    waiter.join();
}

int main()
{
    collide<std::lock_guard<std::mutex>>(cpp_mutex);
    collide<std::shared_lock<std::shared_mutex>>(cpp_shared);
}
