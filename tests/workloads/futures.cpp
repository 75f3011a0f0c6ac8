// std::future::get() joins its thread from inside std::call_once.
#include <future>
#include <sys/prctl.h>
#include <thread>

int main()
{
    std::promise<void> first_ended;
    auto first = std::async(std::launch::async, [&first_ended] {
        prctl(PR_SET_NAME, "first");
        std::this_thread::sleep_for(std::chrono::milliseconds(100));
    });
    auto second = std::async(std::launch::async, [ended = first_ended.get_future()] {
        prctl(PR_SET_NAME, "second");
        ended.wait();
        std::this_thread::sleep_for(std::chrono::milliseconds(300));
    });
    first.get();
    first_ended.set_value();
    second.get();
}
