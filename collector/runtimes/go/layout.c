// Finds the fields of the runtime's structures. The binary describes every type that it allocates,
// with each field's name and offset, for the sake of reflection.
#include <string.h>

#include "collector/runtimes/go/code.h"
#include "collector/runtimes/go/program.h"

enum { KIND_POINTER = 22, KIND_STRUCT = 25, KIND_MASK = 31, MOST_FIELDS = 256 };

struct type {
    uint64_t size, pointer_bytes;
    uint32_t hash;
    uint8_t flags, alignment, field_alignment, kind;
    uint64_t unused[3];
    uint64_t element; // of a pointer
    uint64_t fields, field_count;
};

struct field {
    uint64_t name, type, offset;
};

struct reader {
    const struct go_image *image;
    int offset_shift; // Go 1.18 keeps a flag below a field's offset
    bool failed;
};

// A name is a byte of flags, its length and its text.
static bool is_named(const struct go_image *image, uint64_t address, const char *wanted)
{
    uint8_t name[32];
    size_t length = strlen(wanted);
    return go_image_read(image, address, name, length + 2) && name[1] == length &&
           memcmp(name + 2, wanted, length) == 0;
}

// A pointer to a structure will do for the structure.
static struct field field_of(struct reader *reader, uint64_t address, const char *name)
{
    struct type type = {0};
    go_image_read(reader->image, address, &type, sizeof(type));
    if ((type.kind & KIND_MASK) == KIND_POINTER)
        go_image_read(reader->image, type.element, &type, sizeof(type));
    g_autofree struct field *fields =
        (type.kind & KIND_MASK) == KIND_STRUCT && type.field_count <= MOST_FIELDS
            ? go_image_load(reader->image, type.fields, type.field_count * sizeof(*fields))
            : NULL;
    for (size_t i = 0; fields && i < type.field_count; i++) {
        fields[i].offset >>= reader->offset_shift;
        if (fields[i].offset < MIN(type.size, GO_FARTHEST_FIELD) &&
            is_named(reader->image, fields[i].name, name))
            return fields[i];
    }
    reader->failed = true;
    return (struct field){0};
}

static bool read_fields(const struct go_image *image, uint64_t g, struct go_layout *layout)
{
    struct reader reader = {image, 0, false};
    reader.offset_shift = field_of(&reader, g, "m").offset == 2UL * GO_G_M;
    if (reader.failed)
        return false;
    struct field m = field_of(&reader, g, "m"), sched = field_of(&reader, g, "sched");
    struct field waiting = field_of(&reader, g, "waiting");
    *layout = (struct go_layout){
        .g_size = go_image_word(image, g),
        .g_status = field_of(&reader, g, "atomicstatus").offset,
        .g_goid = field_of(&reader, g, "goid").offset,
        .g_gopc = field_of(&reader, g, "gopc").offset,
        .g_startpc = field_of(&reader, g, "startpc").offset,
        .g_waiting = waiting.offset,
        .g_param = field_of(&reader, g, "param").offset,
        .g_sched_bp = sched.offset + field_of(&reader, sched.type, "bp").offset,
        .m_curg = field_of(&reader, m.type, "curg").offset,
        .sudog_c = field_of(&reader, waiting.type, "c").offset,
        .timer_when = field_of(&reader, field_of(&reader, g, "timer").type, "when").offset,
    };
    // The probes take these for granted, as the runtime's own assembly code nearly does.
    bool as_assumed = m.offset == GO_G_M &&
                      sched.offset + field_of(&reader, sched.type, "sp").offset == GO_G_SP &&
                      sched.offset + field_of(&reader, sched.type, "pc").offset == GO_G_PC &&
                      sched.offset + field_of(&reader, sched.type, "ctxt").offset == GO_G_CLOSURE;
    return as_assumed && !reader.failed && layout->g_size <= GO_FARTHEST_FIELD &&
           layout->g_sched_bp < layout->g_size;
}

static GArray *code_of(const struct go_table *table, const char *name)
{
    struct go_function function;
    return go_function_named(table, name, &function)
               ? go_decode(table, &function, function.end)
               : g_array_new(false, false, sizeof(struct go_instruction));
}

// The only slice that this function loads: a pointer, and a length in the next word.
static uint64_t find_all_goroutines(const struct go_table *table)
{
    g_autoptr(GArray) code = code_of(table, "runtime.forEachG");
    for (size_t i = 0; i < code->len; i++) {
        const struct go_instruction *pointer = go_instruction(code, i);
        for (size_t j = 0; pointer->kind == GO_LOAD && j < code->len; j++)
            if (go_instruction(code, j)->kind == GO_LOAD &&
                go_instruction(code, j)->target == pointer->target + sizeof(uint64_t))
                return pointer->target;
    }
    return 0;
}

bool go_layout_read(const struct go_table *table, struct go_layout *layout)
{
    // This function allocates a goroutine, so it refers to that type.
    g_autoptr(GArray) code = code_of(table, "runtime.malg");
    for (size_t i = 0; i < code->len; i++) {
        const struct go_instruction *instruction = go_instruction(code, i);
        if (instruction->kind == GO_LOAD_ADDRESS &&
            read_fields(go_table_image(table), instruction->target, layout)) {
            layout->allgs = find_all_goroutines(table);
            return true;
        }
    }
    return false;
}
