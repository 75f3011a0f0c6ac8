// Fills all that it shares with the recorder with noise: the counters of `--locks all`, and a
// buffer of marks under every adapter's number.
#include <sys/shm.h>

#include "../../collector/locks/counters.h"
#include "workload.h"

enum { MARKS_DESCRIPTOR = 0x77687900, ADAPTERS = 12, MARKS = 512, COUNTERS = 2000 };

static uint64_t noise(void)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return state >> 62 ? state >> 60 & 3 : state * state;
}

static void spoil_counters(void)
{
    const char *address = getenv(COUNTERS_VARIABLE);
    CHECK(address);
    struct counters *shared = shmat((int)strtol(address, NULL, 10), NULL, 0);
    CHECK((intptr_t)shared != -1);
    for (size_t i = 0; i < COUNTERS; i++)
        shared->counters[i] = (struct counter){.address = noise(),
                                               .caller = noise(),
                                               .acquisitions = ~noise(),
                                               .held = ~noise(),
                                               .longest_hold = noise(),
                                               .process = noise()};
    shared->counter_count = COUNTERS;
    shared->process_count = COUNTERS;
}

static void write_marks(int adapter)
{
    static struct {
        uint64_t magic, total, base, frames[6], marks[MARKS][4];
    } buffer = {.magic = 0x746961776879};
    for (size_t i = 0; i < MARKS; i++) {
        buffer.marks[i][0] = noise() << 32 | noise() << 8 | i * i / 3 % 16;
        buffer.marks[i][1] = i % 2 ? (uint64_t)now_ns() : noise();
        buffer.marks[i][2] = noise();
        buffer.marks[i][3] = noise();
    }
    // A frame that is its own caller.
    buffer.frames[0] = (uintptr_t)buffer.frames;
    buffer.frames[1] = UINT64_MAX;
    buffer.total = sizeof(buffer.marks);
    CHECK(write(MARKS_DESCRIPTOR + adapter, &buffer, 0) < 0);
    sleep_ms(1);
}

int main(void)
{
    spoil_counters();
    for (int adapter = 0; adapter < ADAPTERS; adapter++)
        write_marks(adapter);
    return EXIT_SUCCESS;
}
