// A priority queue on a GArray of struct entry: the earliest time first, then the lowest rank.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct entry {
    int64_t time;
    uint32_t rank, item;
};

static inline GArray *heap_new(void)
{
    return g_array_new(false, false, sizeof(struct entry));
}

static inline bool entry_precedes(const struct entry *a, const struct entry *b)
{
    if (a->time != b->time)
        return a->time < b->time;
    return a->rank != b->rank ? a->rank < b->rank : a->item < b->item;
}

static inline void heap_push(GArray *heap, struct entry entry)
{
    g_array_append_val(heap, entry);
    struct entry *entries = (struct entry *)heap->data;
    size_t place = heap->len - 1;
    for (; place && entry_precedes(&entry, &entries[(place - 1) / 2]); place = (place - 1) / 2)
        entries[place] = entries[(place - 1) / 2];
    entries[place] = entry;
}

// The heap must not be empty.
static inline struct entry heap_pop(GArray *heap)
{
    struct entry *entries = (struct entry *)heap->data;
    size_t count = heap->len - 1, place = 0;
    struct entry top = entries[0], last = entries[count];
    for (size_t child = 1; child < count; place = child, child = 2 * child + 1) {
        child += child + 1 < count && entry_precedes(&entries[child + 1], &entries[child]);
        if (!entry_precedes(&entries[child], &last))
            break;
        entries[place] = entries[child];
    }
    entries[place] = last;
    g_array_set_size(heap, count);
    return top;
}
