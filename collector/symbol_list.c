#include "collector/symbol_list.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LONGEST_LINE = 1024, LARGEST_KERNEL_FUNCTION = 1 << 16 };
// A process decides how long its map is, and how many of its lines cover every address.
enum { MOST_BYTES = 256 << 20, MOST_OFFERS = 1 << 24 };

struct search {
    GArray *wanted;
    size_t offers;
};

static int by_address(const void *left, const void *right)
{
    const struct wanted_name *a = left, *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

static size_t first_at_or_above(const GArray *wanted, uint64_t address)
{
    size_t low = 0, high = wanted->len;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (g_array_index(wanted, struct wanted_name, middle).address < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void offer(struct search *search, uint64_t start, uint64_t size, const char *name,
                  bool nearest_wins)
{
    GArray *wanted = search->wanted;
    for (size_t i = first_at_or_above(wanted, start); i < wanted->len; i++) {
        struct wanted_name *entry = &g_array_index(wanted, struct wanted_name, i);
        if (entry->address - start >= size)
            break;
        search->offers++;
        if (nearest_wins && entry->name && entry->start >= start)
            continue;
        g_free(entry->name);
        entry->name = g_strdup(name);
        entry->start = start;
    }
}

// Of a file that is too long, the end has the newest names. It may be growing meanwhile.
static void read_lines(int file, GArray *wanted, void (*handle)(struct search *, char *))
{
    struct stat status;
    bool at_start = fstat(file, &status) < 0 || status.st_size <= MOST_BYTES ||
                    lseek(file, status.st_size - MOST_BYTES, SEEK_SET) < 0;
    FILE *stream = fdopen(file, "r");
    if (!stream) {
        close(file);
        return;
    }
    g_array_sort(wanted, by_address);
    struct search search = {wanted, 0};
    char line[LONGEST_LINE];
    for (size_t read = 0; read < 2UL * MOST_BYTES && search.offers <= MOST_OFFERS &&
                          fgets(line, sizeof(line), stream);) {
        const char *end = strchr(line, '\n');
        read += end ? (size_t)(end - line) + 1 : sizeof(line) - 1;
        if (at_start)
            handle(&search, g_strchomp(line));
        at_start = end;
    }
    fclose(stream);
    // Any of them may have been replaced in the rest.
    for (size_t i = 0; search.offers > MOST_OFFERS && i < wanted->len; i++)
        g_clear_pointer(&g_array_index(wanted, struct wanted_name, i).name, g_free);
}

// "ffffffff81000000 T name\t[module]"
static void handle_kernel_line(struct search *search, char *line)
{
    char *rest;
    uint64_t start = g_ascii_strtoull(line, &rest, 16);
    if (!start || strlen(rest) < strlen(" T x"))
        return;
    char *name = rest + strlen(" T ");
    name[strcspn(name, "\t")] = '\0';
    // A variable, such as a lock, is named only by its very address.
    offer(search, start, g_ascii_tolower(rest[1]) == 't' ? LARGEST_KERNEL_FUNCTION : 1, name, true);
}

// "7f001000 40 name". A later entry for the same address is newer code.
static void handle_perf_line(struct search *search, char *line)
{
    char *rest;
    uint64_t start = g_ascii_strtoull(line, &rest, 16), size = g_ascii_strtoull(rest, &rest, 16);
    if (start && g_ascii_isspace(*rest))
        offer(search, start, size, g_strchug(rest), false);
}

void find_kernel_names(int file, GArray *wanted)
{
    read_lines(file, wanted, handle_kernel_line);
}

void find_perf_map_names(int file, GArray *wanted)
{
    read_lines(file, wanted, handle_perf_line);
}
