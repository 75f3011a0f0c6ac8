// Requests as they are stored: one row each, in groups of those that are alike.
#pragma once

#include "store/rows.h"

// views.sql tests these bits by number.
enum request_flag {
    REQUEST_ARRIVAL_SEEN = 1 << 0, // otherwise it starts at its first read
    REQUEST_OVERLAPPED = 1 << 1,   // with another on its connection: it may be several, or a part
};

struct request {
    uint32_t id, group;
    int64_t start;
    int64_t duration; // -1 if no end was seen
    uint32_t pid;
    uint32_t actor; // who ended it; 0 if nobody did
    uint32_t flags;
    struct reading first_read; // nobody, unless it came on a connection
    uint32_t channel;
};

struct db_batch *request_batch_new(struct db *db);
void request_batch_add(struct db_batch *batch, const struct request *request);

// Steps through a query that has the columns of `_requests`.
bool request_next(struct db *db, sqlite3_stmt *row, struct request *request);
bool request_with_id(struct db *db, uint32_t id, struct request *request);
// The request that began with this read.
bool request_first_read_at(struct db *db, struct reading read, struct request *request);

// The id of the group, which is made if need be. `known` is the caller's cache, from text to id.
uint32_t request_group_intern(struct db *db, GHashTable *known, const char *source,
                              const char *name);

// Once every request is stored: orders them by duration, and fills in their groups' figures.
void requests_rank(struct db *db);

// Where a percentile lies among `count` requests, from 0 for the fastest: the nearest rank.
int64_t rank_of_percentile(double percent, int64_t count);
