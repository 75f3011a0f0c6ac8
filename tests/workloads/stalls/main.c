#include "stalls.h"

#define SCENE(name) \
    {               \
#name, name \
    }

static const struct {
    const char *name;
    scene_function *play;
} scenes[] = {
    SCENE(serial_calls),    SCENE(worker_pool),   SCENE(semaphore_pool), SCENE(connection_pool),
    SCENE(straggler),       SCENE(repeated_join), SCENE(delayed_ack),    SCENE(busy_server),
    SCENE(idle_server),     SCENE(cpu_starved),   SCENE(cpu_bursts),     SCENE(back_pressure),
    SCENE(thundering_herd), SCENE(hot_mutex),     SCENE(one_arena),      SCENE(held_across_call),
    SCENE(long_reader),
};

int main(int argc, char **argv)
{
    for (size_t i = 0; argc == 3 && i < COUNT(scenes); i++) {
        if (strcmp(argv[1], scenes[i].name) == 0) {
            scenes[i].play(strcmp(argv[2], "broken") == 0);
            return 0;
        }
    }
    fputs("usage: stall SCENE broken|fixed\n", stderr);
    return 2;
}
