// One job of a build: `job NAME MILLISECONDS`.
#include "workload.h"

int main(int count, char **arguments)
{
    CHECK(count == 3);
    name_thread(arguments[1]);
    sleep_ms(strtol(arguments[2], NULL, 10));
    return EXIT_SUCCESS;
}
