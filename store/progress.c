#include "store/progress.h"

static _Thread_local void (*watcher)(const struct phase *phase);
static _Thread_local struct phase *innermost;

void progress_watch(void (*watch)(const struct phase *phase))
{
    watcher = watch;
}

void phase_begin(struct phase *phase, const char *doing)
{
    *phase = (struct phase){.outer = innermost, .doing = doing, .done = -1};
    innermost = phase;
    progress_tick();
}

void phase_end(struct phase *phase)
{
    innermost = phase->outer;
    if (watcher && !innermost)
        watcher(NULL);
}

void progress_at(int64_t done, int64_t total)
{
    if (!watcher || !innermost || total <= 0)
        return;
    innermost->done = (double)CLAMP(done, 0, total) / (double)total;
    watcher(innermost);
}

void progress_tick(void)
{
    if (watcher && innermost)
        watcher(innermost);
}
