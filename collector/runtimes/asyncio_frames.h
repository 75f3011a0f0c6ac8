// Names the Python frames that the kernel side has listed, by reading their code objects.
#pragma once

#include "collector/runtimes/adapter.h"

struct python_frames;

// `code_type` is the address of the type of code objects. NULL for a version that is not known.
struct python_frames *python_frames_new(unsigned minor_version, uint64_t code_type,
                                        const char *standard_library);
void python_frames_free(struct python_frames *frames);

// The stack, or 0 if the process or its code has gone.
uint32_t python_frames_stack(struct python_frames *frames, struct host *host,
                             struct traced_process *process, const struct listed_frame *listed,
                             size_t count);
