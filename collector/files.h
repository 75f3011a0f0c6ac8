// The open files that the kernel side has described, as the trace's resources.
#pragma once

#include "bpf/records.h"
#include "store/writer.h"

struct files;
struct channel;

struct open_file {
    enum file_type type;
    enum cause cause; // of a wait on it
    char *name;
    struct file_identity identity;
    struct channel *inbound, *outbound; // NULL unless it is a channel
    uint32_t resource;                  // of one that is not, once asked for
};

struct files *files_new(struct writer *writer);
void files_free(struct files *files);

void files_describe(struct files *files, const struct file_record *record);
// NULL if its description was lost.
struct open_file *files_find(struct files *files, uint64_t key);
// What a wait to read from it, or to write to it, is on.
uint32_t files_resource(struct files *files, struct open_file *file, bool writing);
// 0 for a channel that no traced file has been seen to use.
uint32_t files_channel_resource(struct files *files, uint64_t channel_key);
// A resource that is only a name, interned.
uint32_t files_named(struct files *files, const char *name);

// Fill in an event's `resource`, `cause`, `reverse`, and the flags that the channel implies.
// They return false if there is no such channel.
bool files_route(struct files *files, uint64_t file_key, struct event *event);
bool files_route_tcp(struct files *files, uint64_t channel_key, struct event *event);
