#include "tests/fuzz/target.h"

const struct target *const targets[] = {
    &events_target,       &rows_target, &pages_target, &typed_target,  &perf_map_target,
    &symbol_target,       &elf_target,  &dwarf_target, &unwind_target, &records_target,
    &marks_target,        &v8_target,   &go_target,    &tokio_target,  &probes_go_target,
    &probes_tokio_target, NULL};

struct db *database_holding(const void *bytes, size_t size)
{
    struct db *db = db_open("/dev/null", SQLITE_OPEN_READONLY, NULL);
    sqlite3_deserialize(db_handle(db), "main", (void *)bytes, (int64_t)size, (int64_t)size,
                        SQLITE_DESERIALIZE_READONLY);
    return db;
}
