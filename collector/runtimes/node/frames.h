// Names the JavaScript frames that the kernel side has listed, by reading V8's heap.
#pragma once

#include "collector/runtimes/node/program.h"

struct js_frames;

// `program` is loaded at `bias`. NULL if it does not describe V8's heap.
struct js_frames *js_frames_new(struct host *host, struct traced_process *process,
                                const struct node_program *program, uint64_t bias);
void js_frames_free(struct js_frames *frames);

// The stack, or 0 if the process or its code has gone.
uint32_t js_frames_stack(struct js_frames *frames, const struct listed_frame *listed, size_t count);
