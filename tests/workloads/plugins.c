// Loads each library in turn, calls its sort_numbers() on a thread named after it, and unloads it.
#include <dlfcn.h>

#include "workload.h"

static void *run_plugin(void *path)
{
    name_thread(strrchr(path, '/') + 1);
    void *library = dlopen(path, RTLD_NOW);
    CHECK(library);
    int (*sort_numbers)(void) = (int (*)(void))dlsym(library, "sort_numbers");
    CHECK(sort_numbers() == 0 && dlclose(library) == 0);
    return NULL;
}

int main(int count, char **arguments)
{
    for (int i = 1; i < count; i++)
        pthread_join(start_thread(run_plugin, arguments[i]), NULL);
    return EXIT_SUCCESS;
}
