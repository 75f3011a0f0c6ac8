// The interface between the collector and one async runtime.
//
// An adapter recognises its runtime in a process, gets events out of it, and says what they mean
// with the calls of tasks.h. It has two ways to get them: probes on instructions, and marks that a
// module inside the process writes. If it does not understand a version, it says so with
// host_warn() and reports no tasks.
#pragma once

#include "bpf/runtime_records.h"
#include "collector/runtimes/tasks.h"

struct host;

struct adapter {
    const char *name;   // as `actors.runtime` shows it
    bool preempts;      // its scheduler takes threads away from tasks, so none can block a loop
    bool follows_forks; // it is shown the code of a child that has not called exec

    // Any hook may be NULL. `*state` is the adapter's own, one per process, and starts as NULL.

    // Before a command is launched. Returns `environment`, changed with g_environ_setenv().
    char **(*prepare_launch)(struct host *host, char **environment);
    // This file is about to be launched. What is learnt from it now does not delay its start.
    void (*code_expected)(struct host *host, struct module *module);
    // A process has mapped a file of code, or had it mapped when the capture began.
    void (*code_mapped)(struct host *host, struct traced_process *process, void **state,
                        struct module *module, uint64_t bias);
    // Whether a program that is held at its start should stay so until it has mapped more code.
    bool (*keeps_holding)(struct host *host, void *state);
    // A probe that it attached has been hit, or its in-process module has written marks.
    void (*record)(struct host *host, struct traced_process *process, void **state,
                   struct moment moment, const struct runtime_record *record, size_t size);
    // The process has ended or called exec, and so will those of its tasks that are left.
    void (*process_ending)(void *state);
    // The process has ended or called exec, or the capture is over. Slow naming belongs in finish.
    void (*free_state)(struct host *host, void *state);
    // Once, after the program is out of the way and before the trace is closed.
    void (*finish)(struct host *host);
};

struct probe_site {
    uint64_t address; // within the module, as its symbols count
    uint32_t cookie;  // comes back in the record; at most 24 bits
};

// Attaches the BPF program of that name to these instructions, in this process only. They come off
// when the process or the capture ends. The program `on_probe` sends a struct probe_record.
bool host_attach(struct host *host, struct traced_process *process, const char *program,
                 struct module *module, const struct probe_site *sites, size_t count);

// Keeps the adapter's `preempts` in the trace. host_attach() does this too.
void host_note_preemption(struct host *host);

// One line to the user, once per text, which is also kept in the trace.
void host_warn(struct host *host, const char *format, ...) G_GNUC_PRINTF(2, 3);

// Writes a file into a folder that the command can read.
// Returns the folder, or NULL. For prepare_launch.
const char *host_publish(struct host *host, const char *name, const char *contents, size_t size);

// The command's words. For prepare_launch.
char *const *host_command(struct host *host);

// Lets a program go on that has been held since its module's first marks.
void host_release_module(struct host *host, struct traced_process *process);

struct db *host_trace(struct host *host);

// State that an adapter keeps for the whole capture; NULL at first. It frees that in finish.
void **host_state(struct host *host);

// For a record of frames: the sample or sleep that follows it shows `stack`, not its native one.
void host_show_stack(struct host *host, uint32_t stack);

// A wait for the file that the kernel side's file_key() gave this key.
struct awaited host_file(struct host *host, uint64_t key, bool writing);

// The task, of any runtime, that a thread of the process is polling; or else the thread.
uint32_t host_actor_on(struct host *host, struct traced_process *process, uint32_t thread);

// Reads the memory of a process that is still alive.
bool host_read(struct host *host, struct traced_process *process, uint64_t address, void *bytes,
               size_t size);
