// Competes for a CPU. "hog" never lets go, "blip" wakes for a moment again and again, and "worker"
// computes for a while and ends.
#include "workload.h"

int main(int count, char **arguments)
{
    CHECK(count == 2);
    name_thread(arguments[1]);
    report(arguments[1], "ready", 1);
    if (strcmp(arguments[1], "worker") == 0) {
        compute_ms(100);
        return EXIT_SUCCESS;
    }
    while (true) {
        if (strcmp(arguments[1], "blip") == 0)
            sleep_ms(2);
    }
}
