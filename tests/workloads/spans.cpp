// Functions for --span: recursive, on several threads, left by an exception or by a jump, called
// through a pointer, and in a forked child.
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

#define OPAQUE __attribute__((noipa))

static const unsigned tick_us = getenv("WHYWAIT_IN_GUEST") ? 40000 : 10000;

namespace shop
{

template <typename Item> struct Cart {
    // Sleeps a tick at each level.
    OPAQUE int total(int depth) const
    {
        int below = depth ? total(depth - 1) : 0;
        usleep(tick_us);
        return below + 1;
    }
};

OPAQUE int validate(const std::string &order)
{
    usleep(tick_us);
    if (order.empty())
        throw std::invalid_argument("empty");
    return 1;
}

} // namespace shop

// Both end in a jump to the C library.
extern "C" OPAQUE int pause_briefly()
{
    return usleep(tick_us);
}

extern "C" OPAQUE int pause_by_pointer()
{
    return usleep(10 * tick_us);
}

static OPAQUE void validate_deeper()
{
    volatile char room[512] = {};
    room[1] = static_cast<char>(shop::validate("book") + room[0]);
}

int main() // NOLINT(bugprone-exception-escape): only the empty order throws
{
    pause_briefly();
    std::thread other([] { shop::Cart<std::string>().total(2); });
    shop::Cart<int>().total(2);
    other.join();

    try {
        shop::validate("");
    } catch (const std::invalid_argument &) {
        puts("caught 1");
    }
    validate_deeper();

    int (*volatile pointer)() = pause_by_pointer;
    for (int i = 0; i < 3; i++)
        pointer();

    fflush(stdout);
    if (!fork()) {
        for (int i = 0; i < 30; i++)
            pause_briefly();
        _exit(EXIT_SUCCESS);
    }
    wait(nullptr);
}
