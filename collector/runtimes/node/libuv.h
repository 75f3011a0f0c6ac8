// What probes show of the hand-offs between a loop and other threads: jobs of the thread pool,
// which are tasks, and messages to a port.
//
// A probe's record comes at once, and a loop's marks some time later. So what the probes saw is
// kept until the marks ask for it, which they do in order of time.
#pragma once

#include "collector/runtimes/adapter.h"

struct libuv;

struct libuv *libuv_new(struct tasks *tasks);
void libuv_free(struct libuv *libuv);

void libuv_on_probe(struct libuv *libuv, struct moment at, const struct probe_record *record);

// `task` ran on the thread from `from` until `at`, so the jobs queued meanwhile are its children.
void libuv_note_run(struct libuv *libuv, int64_t from, struct moment at, uint32_t task);

// For a callback that began at `at`: the job that it reports, if one was handed over since
// `since`, and that job's last moment.
uint32_t libuv_finished_job(struct libuv *libuv, int64_t since, struct moment at,
                            struct moment *end);
// For a port's callback that began at `at`: when and where its message was posted.
bool libuv_posted(struct libuv *libuv, struct moment at, struct moment *posted);
