// The locks document as text.
#pragma once

#include <stdbool.h>
#include <stdio.h>

struct lock_view {
    size_t rows;
    bool inspect, filtered;
};

void print_locks(FILE *out, const char *locks_document, struct lock_view view);
