// GHashTable with 64-bit integer keys, held in the key pointer itself.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

G_STATIC_ASSERT(sizeof(void *) == sizeof(uint64_t));

static inline guint id_hash(gconstpointer key)
{
    return ((uintptr_t)key * 0x9e3779b97f4a7c15U) >> 32;
}

static inline uint64_t id_pair(uint32_t high, uint32_t low)
{
    return (uint64_t)high << 32 | low;
}

static inline GHashTable *id_map_new(GDestroyNotify free_value)
{
    return g_hash_table_new_full(id_hash, NULL, NULL, free_value);
}

static inline void *id_map_get(GHashTable *map, uint64_t key)
{
    return g_hash_table_lookup(map, GSIZE_TO_POINTER(key));
}

static inline void id_map_put(GHashTable *map, uint64_t key, void *value)
{
    g_hash_table_insert(map, GSIZE_TO_POINTER(key), value);
}

static inline void id_map_remove(GHashTable *map, uint64_t key)
{
    g_hash_table_remove(map, GSIZE_TO_POINTER(key));
}

// For maps whose values are numbers; 0 means absent.
static inline uint64_t id_map_number(GHashTable *map, uint64_t key)
{
    return GPOINTER_TO_SIZE(id_map_get(map, key));
}

static inline void id_map_put_number(GHashTable *map, uint64_t key, uint64_t number)
{
    id_map_put(map, key, GSIZE_TO_POINTER(number));
}

static inline void id_map_add(GHashTable *map, uint64_t key, uint64_t number)
{
    id_map_put_number(map, key, id_map_number(map, key) + number);
}

// For sets of ids that lie close together: 64 of them share an entry.
static inline void id_set_add(GHashTable *set, uint64_t id)
{
    id_map_put_number(set, id / 64, id_map_number(set, id / 64) | UINT64_C(1) << id % 64);
}

static inline bool id_set_has(GHashTable *set, uint64_t id)
{
    return id_map_number(set, id / 64) >> id % 64 & 1;
}

// The key with the largest number, or 0 if there is none.
static inline uint64_t id_map_largest(GHashTable *map)
{
    uint64_t best = 0, most = 0;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, map);
    for (void *key, *number; g_hash_table_iter_next(&iterator, &key, &number);) {
        if (GPOINTER_TO_SIZE(number) > most) {
            most = GPOINTER_TO_SIZE(number);
            best = GPOINTER_TO_SIZE(key);
        }
    }
    return best;
}
