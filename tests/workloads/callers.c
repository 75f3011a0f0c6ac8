// Two callers with frames of the same size reach one wait, in an order that the test can work out.
// So only one return address, deep in the stack, tells the two stacks apart.
#include "workload.h"

enum { CALLS = 60, DEPTH = 40 };

static volatile int left_calls, right_calls;

// NOLINTNEXTLINE(misc-no-recursion): a deep stack is the point
static NOINLINE void descend(int depth)
{
    if (depth)
        descend(depth - 1);
    else
        sleep_ms(2);
    KEEP_FRAME();
}

static NOINLINE void from_left(void)
{
    descend(DEPTH);
    left_calls++;
}

static NOINLINE void from_right(void)
{
    descend(DEPTH);
    right_calls++;
}

int main(void)
{
    int64_t starts[CALLS];
    for (int i = 0; i < CALLS; i++) {
        starts[i] = now_ns();
        // The first stack is well known by the time that the second appears.
        (i > CALLS / 2 && i % 3 ? from_right : from_left)();
    }
    for (int i = 0; i < CALLS; i++) {
        char label[16];
        snprintf(label, sizeof(label), "%d", i);
        report(i > CALLS / 2 && i % 3 ? "from_right" : "from_left", label, starts[i]);
    }
    return EXIT_SUCCESS;
}
