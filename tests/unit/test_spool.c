#include <string.h>
#include <sys/resource.h>

#include "store/spool.h"
#include "tests/unit/fixture.h"

enum { ELEMENT_BYTES = 3000, ELEMENTS = 32000, MIB = 1 << 20 };

// Of all mapped files, libraries too.
static int64_t mapped_bytes(void)
{
    g_autofree char *status = NULL;
    assert_true(g_file_get_contents("/proc/self/status", &status, NULL, NULL));
    int64_t kib = 0;
    for (const char *const *key = (const char *[]){"RssFile:", "RssShmem:", NULL}; *key; key++)
        kib += g_ascii_strtoll(strstr(status, *key) + strlen(*key), NULL, 10);
    return kib * 1024;
}

// Returns whether it ended up in a file.
static bool fill_and_read_back(void)
{
    g_autoptr(spool_t) spool = spool_new(ELEMENT_BYTES);
    int64_t before = mapped_bytes();
    uint32_t element[ELEMENT_BYTES / sizeof(uint32_t)] = {0};
    const size_t last = G_N_ELEMENTS(element) - 1;
    for (; element[0] < ELEMENTS; element[0]++)
        spool_append(spool, element);
    for (size_t i = ELEMENTS; i--;)
        ((uint32_t *)spool_at(spool, i))[last] = ~i;
    for (size_t i = 0; i < ELEMENTS; i++) {
        const uint32_t *kept = spool_at(spool, i);
        assert_int_equal(kept[0], i);
        assert_int_equal(kept[last], (uint32_t)~i);
    }
    assert_true(mapped_bytes() - before < ELEMENTS * ELEMENT_BYTES * 3 / 4);
    return spool->file >= 0;
}

static void a_large_spool_leaves_memory(void **state)
{
    (void)state;
    g_unsetenv("TMPDIR");
    assert_true(fill_and_read_back());
}

static void it_stays_in_memory_without_a_folder(void **state)
{
    (void)state;
    g_setenv("TMPDIR", "/nonexistent", true);
    assert_false(fill_and_read_back());
}

static void it_comes_back_when_the_file_cannot_grow(void **state)
{
    (void)state;
    struct rlimit limit;
    g_unsetenv("TMPDIR");
    getrlimit(RLIMIT_FSIZE, &limit);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){(rlim_t)60 * MIB, limit.rlim_max});
    assert_false(fill_and_read_back());
    setrlimit(RLIMIT_FSIZE, &limit);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_large_spool_leaves_memory),
        cmocka_unit_test(it_stays_in_memory_without_a_folder),
        cmocka_unit_test(it_comes_back_when_the_file_cannot_grow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
