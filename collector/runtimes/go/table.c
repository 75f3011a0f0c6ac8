#include "collector/runtimes/go/table.h"

#include <string.h>

#define MAGIC_1_18 0xfffffff0U
#define MAGIC_1_20 0xfffffff1U

// The words that the runtime's `moduledata` begins with. A slice takes three.
enum {
    MODULE_HEADER,
    MODULE_NAMES,
    MODULE_UNITS = 4,
    MODULE_FILES = 7,
    MODULE_VALUES = 10,
    MODULE_RECORDS = 13,
    MODULE_INDEX = 16,
    MODULE_TEXT = 22,
    MODULE_WORDS = 48,
};

struct header {
    uint32_t magic;
    uint8_t padding[2], instruction_size, pointer_size;
    uint64_t function_count, file_count, text, names, units, files, values, records;
};

// Offsets in a function's record. Its last fields are counted from its end.
enum {
    RECORD_NAME = 4,
    RECORD_FRAME_SIZES = 16,
    RECORD_FILES = 20,
    RECORD_LINES = 24,
    RECORD_VALUE_COUNT = 28,
    RECORD_UNIT = 32,
    RECORD_KIND = -4,
    RECORD_FLAGS = -3,
    RECORD_DATA_COUNT = -1,
};
enum { FLAG_TOP_FRAME = 1, FLAG_WRITES_SP = 2 };
enum { VALUES_INLINED = 2, DATA_INLINED = 3, DATA_WRAPPED = 7 };

struct format {
    int record_size;
    int inlined_size, inlined_name, inlined_parent;
};
static const struct format format_1_18 = {40, 20, 12, 16}, format_1_20 = {44, 16, 4, 8};

struct part {
    const uint8_t *bytes;
    uint64_t size;
};

struct go_table {
    struct go_image image;
    const struct format *format;
    uint8_t *contents;
    struct part names, units, files, values, records;
    uint64_t count, text, instruction_size;
    uint64_t function_data; // what a record's offsets to its data count from, or 0
    uint8_t wrapper_kind;
    const char *library_root; // what the standard library's paths begin with
    size_t library_root_length;
};

static uint32_t number_at(const uint8_t *bytes)
{
    uint32_t number;
    memcpy(&number, bytes, sizeof(number));
    return number;
}

// The contents end in a NUL, so any text in them does.
static const char *text_in(struct part part, uint64_t offset)
{
    return offset < part.size ? (const char *)part.bytes + offset : NULL;
}

size_t go_function_count(const struct go_table *table)
{
    return table->count;
}

// The records begin with an index of pairs: a function's address, and its record.
static uint64_t start_of(const struct go_table *table, size_t index)
{
    return table->text + number_at(table->records.bytes + index * 8);
}

bool go_function_numbered(const struct go_table *table, size_t index, struct go_function *function)
{
    uint64_t offset = number_at(table->records.bytes + index * 8 + 4);
    if (offset + table->format->record_size > table->records.size)
        return false;
    const uint8_t *record = table->records.bytes + offset;
    const uint8_t *end = record + table->format->record_size;
    uint64_t lists = (uint64_t)number_at(record + RECORD_VALUE_COUNT) + end[RECORD_DATA_COUNT];
    *function = (struct go_function){
        .start = start_of(table, index),
        .end = start_of(table, index + 1),
        .name = text_in(table->names, number_at(record + RECORD_NAME)),
        .is_wrapper = end[RECORD_KIND] == table->wrapper_kind,
        .is_outermost = end[RECORD_FLAGS] & (FLAG_TOP_FRAME | FLAG_WRITES_SP),
        .record = record,
    };
    return function->name && function->start < function->end &&
           offset + table->format->record_size + lists * 4 <= table->records.size;
}

bool go_function_at(const struct go_table *table, uint64_t address, struct go_function *function)
{
    size_t low = 0, high = table->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (start_of(table, middle) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    // C code that Go's own linker placed among the functions has a record with no tables.
    return low && go_function_numbered(table, low - 1, function) && address < function->end &&
           number_at(function->record + RECORD_FRAME_SIZES);
}

bool go_function_named(const struct go_table *table, const char *name, struct go_function *function)
{
    for (size_t i = 0; i < table->count; i++)
        if (go_function_numbered(table, i, function) && strcmp(function->name, name) == 0 &&
            !function->is_wrapper)
            return true;
    return false;
}

static uint32_t take_varint(struct part part, uint64_t *offset)
{
    uint32_t value = 0;
    for (int shift = 0; shift < 32 && *offset < part.size; shift += 7) {
        uint8_t byte = part.bytes[(*offset)++];
        value |= (uint32_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            break;
    }
    return value;
}

// A list of pairs: the change of a value, and for how much code it then holds. -1 for none.
static int32_t value_at(const struct go_table *table, const struct go_function *function,
                        uint64_t list, uint64_t address)
{
    uint32_t value = -1;
    for (uint64_t end = function->start; list && list < table->values.size;) {
        uint32_t change = take_varint(table->values, &list);
        if (!change && end != function->start)
            break;
        value += -(change & 1) ^ change >> 1;
        end += take_varint(table->values, &list) * table->instruction_size;
        if (address < end)
            return (int32_t)value;
    }
    return -1;
}

int go_frame_size(const struct go_table *table, const struct go_function *function,
                  uint64_t address)
{
    return value_at(table, function, number_at(function->record + RECORD_FRAME_SIZES), address);
}

static uint64_t data_of(const struct go_table *table, const struct go_function *function,
                        unsigned index)
{
    const uint8_t *end = function->record + table->format->record_size;
    if (index >= end[RECORD_DATA_COUNT] || !table->function_data)
        return 0;
    uint64_t place = (uint64_t)number_at(function->record + RECORD_VALUE_COUNT) + index;
    uint32_t offset = number_at(end + place * 4);
    return offset == UINT32_MAX ? 0 : table->function_data + offset;
}

uint64_t go_wrapped(const struct go_table *table, const struct go_function *wrapper)
{
    uint64_t data = data_of(table, wrapper, DATA_WRAPPED);
    uint32_t offset;
    struct go_function wrapped;
    return data && go_image_read(&table->image, data, &offset, sizeof(offset)) &&
                   go_function_at(table, table->text + offset, &wrapped) &&
                   wrapped.start == table->text + offset
               ? wrapped.start
               : 0;
}

static const char *file_at(const struct go_table *table, const struct go_function *function,
                           uint64_t address)
{
    int32_t file = value_at(table, function, number_at(function->record + RECORD_FILES), address);
    uint64_t place = ((uint64_t)number_at(function->record + RECORD_UNIT) + file) * 4;
    return file >= 0 && place + 4 <= table->units.size
               ? text_in(table->files, number_at(table->units.bytes + place))
               : NULL;
}

// With -trimpath there is no root, and the folders' names alone tell the library from a module.
static bool is_library_file(const struct go_table *table, const char *file)
{
    static const char folders[] =
        "/archive/bufio/bytes/cmp/compress/container/context/crypto/database/debug/embed/encoding"
        "/errors/expvar/flag/fmt/go/hash/html/image/index/internal/io/iter/log/maps/math/mime/net"
        "/os/path/plugin/reflect/regexp/runtime/slices/sort/strconv/strings/sync/syscall/testing"
        "/text/time/unicode/unique/vendor/weak/";
    if (!file || !table->library_root ||
        strncmp(file, table->library_root, table->library_root_length) != 0)
        return false;
    file += table->library_root_length;
    g_autofree char *folder = g_strdup_printf("/%.*s/", (int)strcspn(file, "/"), file);
    return strstr(folders, folder);
}

// If `*address` is in an inlined call: its function, and where that was called from.
static bool step_out(const struct go_table *table, const struct go_function *function,
                     uint64_t *address, const char **name)
{
    const struct format *format = table->format;
    uint64_t tree = data_of(table, function, DATA_INLINED);
    if (!tree || number_at(function->record + RECORD_VALUE_COUNT) <= VALUES_INLINED)
        return false;
    uint32_t list = number_at(function->record + format->record_size + VALUES_INLINED * 4UL);
    int64_t index = value_at(table, function, list, *address);
    uint8_t call[32];
    if (index < 0 || !go_image_read(&table->image, tree + index * format->inlined_size, call,
                                    format->inlined_size))
        return false;
    uint32_t offset = number_at(call + format->inlined_name);
    uint64_t parent = function->start + number_at(call + format->inlined_parent);
    const char *inlined = text_in(table->names, offset);
    if (!inlined || !offset || inlined[-1] || parent >= function->end)
        return false;
    *name = inlined;
    *address = parent;
    return true;
}

size_t go_frames(const struct go_table *table, uint64_t address,
                 struct frame frames[GO_MAX_INLINED])
{
    struct go_function function;
    size_t count = 0;
    for (bool more = go_function_at(table, address, &function); more; count++) {
        const char *file = file_at(table, &function, address), *name = function.name;
        int line = value_at(table, &function, number_at(function.record + RECORD_LINES), address);
        more = count + 1 < GO_MAX_INLINED && step_out(table, &function, &address, &name);
        frames[count] =
            (struct frame){name, file, MAX(line, 0), more,
                           is_library_file(table, file) || (!more && function.is_wrapper)};
    }
    return count;
}

static bool read_header(const struct go_image *image, const uint64_t *module, struct header *header)
{
    uint64_t start = module[MODULE_HEADER];
    return module[MODULE_NAMES] - start - sizeof(*header) < sizeof(*header) &&
           go_image_read(image, start, header, sizeof(*header)) &&
           (header->magic == MAGIC_1_18 || header->magic == MAGIC_1_20) &&
           header->pointer_size == sizeof(uint64_t) && header->instruction_size &&
           start + header->names == module[MODULE_NAMES] &&
           start + header->records == module[MODULE_RECORDS] &&
           header->function_count + 1 == module[MODULE_INDEX + 1];
}

// The table has no section of its own after some external linkers, but `moduledata` leads to it.
static bool find_module(const struct go_image *image, uint64_t *module, struct header *header)
{
    GElf_Shdr section = go_section(image->module, ".go.module");
    if (!section.sh_size)
        section = go_section(image->module, ".noptrdata");
    g_autofree uint64_t *words = go_image_load(image, section.sh_addr, section.sh_size);
    for (size_t i = 0; words && i + MODULE_WORDS <= section.sh_size / sizeof(*words); i++) {
        if (read_header(image, &words[i], header)) {
            memcpy(module, &words[i], MODULE_WORDS * sizeof(*words));
            return true;
        }
    }
    return false;
}

static bool load_parts(struct go_table *table, const uint64_t *module)
{
    uint64_t start = module[MODULE_HEADER];
    uint64_t size = module[MODULE_RECORDS] + module[MODULE_RECORDS + 1] - start;
    table->contents = go_image_load(&table->image, start, size);
    struct part *parts[] = {&table->names, &table->units, &table->files, &table->values,
                            &table->records};
    for (size_t i = 0; table->contents && i < G_N_ELEMENTS(parts); i++) {
        const uint64_t *slice = &module[MODULE_NAMES + i * 3];
        // Each part ends where the next begins.
        uint64_t offset = slice[0] - start,
                 end = parts[i] == &table->records ? size : slice[3] - start;
        if (offset > end || end > size)
            return false;
        *parts[i] = (struct part){table->contents + offset, end - offset};
    }
    return table->contents && table->count < table->records.size / 8;
}

// The kinds of function are renumbered from one version to the next, but this one stays last.
static void find_wrapper_kind(struct go_table *table)
{
    struct go_function function;
    for (size_t i = 0; i < table->count; i++)
        if (go_function_numbered(table, i, &function))
            table->wrapper_kind =
                MAX(table->wrapper_kind, function.record[table->format->record_size + RECORD_KIND]);
}

// Its place in `moduledata` moves between versions. The right one leads wrappers to functions.
static void find_function_data(struct go_table *table, const uint64_t *module)
{
    enum { FIRST_PLACE = 38, WITNESSES = 3 };
    for (size_t place = FIRST_PLACE; place < MODULE_WORDS; place++) {
        struct go_function function;
        int agree = 0;
        table->function_data = module[place];
        for (size_t i = 0; i < table->count && agree < WITNESSES && agree >= 0; i++) {
            if (!go_function_numbered(table, i, &function) ||
                !data_of(table, &function, DATA_WRAPPED))
                continue;
            agree = go_wrapped(table, &function) > table->text ? agree + 1 : -1;
        }
        if (agree > 0)
            return;
    }
    table->function_data = 0;
}

static void find_library_root(struct go_table *table)
{
    static const char known[] = "runtime/proc.go";
    struct go_function function;
    const char *file = go_function_named(table, "runtime.main", &function)
                           ? file_at(table, &function, function.start)
                           : NULL;
    if (!file || !g_str_has_suffix(file, known))
        return;
    table->library_root = file;
    table->library_root_length = strlen(file) - strlen(known);
}

static struct go_table *read_table(struct module *file)
{
    struct go_table *table = g_new0(struct go_table, 1);
    uint64_t module[MODULE_WORDS] = {0};
    struct header header;
    go_image_init(&table->image, file);
    if (find_module(&table->image, module, &header)) {
        table->format = header.magic == MAGIC_1_18 ? &format_1_18 : &format_1_20;
        table->count = header.function_count;
        table->instruction_size = header.instruction_size;
        table->text = module[MODULE_TEXT];
    }
    if (!table->format || !load_parts(table, module)) {
        go_table_free(table);
        return NULL;
    }
    find_wrapper_kind(table);
    find_function_data(table, module);
    find_library_root(table);
    return table;
}

struct go_table *go_table_of(struct module *module)
{
    if (!module->go_table_tried && go_built(module))
        module->go_table = read_table(module);
    module->go_table_tried = true;
    return module->go_table;
}

void go_table_free(struct go_table *table)
{
    if (!table)
        return;
    go_image_clear(&table->image);
    g_free(table->contents);
    g_free(table);
}

const struct go_image *go_table_image(const struct go_table *table)
{
    return &table->image;
}
