#include "causal/json.h"

#include <inttypes.h>
#include <string.h>

#include "causal/sentences.h"

void json_int(cJSON *object, const char *key, int64_t value)
{
    char digits[24];
    g_snprintf(digits, sizeof(digits), "%" PRId64, value);
    cJSON_AddRawToObject(object, key, digits);
}

void json_maybe_int(cJSON *object, const char *key, bool present, int64_t value)
{
    if (present)
        json_int(object, key, value);
    else
        cJSON_AddNullToObject(object, key);
}

void json_text(cJSON *object, const char *key, const char *text)
{
    if (text)
        cJSON_AddStringToObject(object, key, text);
    else
        cJSON_AddNullToObject(object, key);
}

void json_take_text(cJSON *object, const char *key, char *text)
{
    json_text(object, key, text);
    g_free(text);
}

cJSON *json_append_object(cJSON *array)
{
    cJSON *object = cJSON_CreateObject();
    cJSON_AddItemToArray(array, object);
    return object;
}

void json_add_note(cJSON *notes, const char *kind, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    cJSON *note = json_append_object(notes);
    json_text(note, "kind", kind);
    json_take_text(note, "text", g_strdup_vprintf(format, arguments));
    va_end(arguments);
}

cJSON *json_document(const char *format)
{
    cJSON *document = cJSON_CreateObject();
    json_take_text(document, "format", g_strconcat("whywait.", format, NULL));
    json_int(document, "version", 1);
    return document;
}

cJSON *json_actor(struct catalog *names, uint32_t id)
{
    if (!id)
        return cJSON_CreateNull();
    const struct actor *actor = catalog_actor(names, id);
    cJSON *object = cJSON_CreateObject();
    json_int(object, "id", id);
    json_text(object, "kind", actor->is_task ? "task" : "thread");
    json_text(object, "name", actor->name);
    json_maybe_int(object, "pid", actor->pid, actor->pid);
    json_maybe_int(object, "tid", actor->tid, actor->tid);
    if (actor->role != ROLE_TRACED)
        cJSON_AddTrueToObject(object, "outside");
    return object;
}

cJSON *json_stack(struct catalog *names, uint32_t stack)
{
    cJSON *array = cJSON_CreateArray();
    g_autoptr(GPtrArray) frames = catalog_frames(names, stack);
    for (size_t i = 0; i < frames->len; i++) {
        const struct named_frame *frame = frames->pdata[i];
        cJSON *object = json_append_object(array);
        json_text(object, "function", frame->function);
        json_text(object, "file", frame->file);
        json_maybe_int(object, "line", frame->line, frame->line);
        json_text(object, "module", frame->module);
        cJSON_AddBoolToObject(object, "inlined", frame->inlined);
        cJSON_AddBoolToObject(object, "library", frame->library);
    }
    return array;
}

cJSON *json_subject(struct analysis *analysis, struct subject subject)
{
    cJSON *object = cJSON_CreateObject();
    json_take_text(object, "label", subject_label(analysis, subject));
    cJSON_AddItemToObject(object, "actor", json_actor(analysis->names, subject.actor));
    json_maybe_int(object, "request", subject.request, subject.request);
    json_int(object, "start_ns", subject.from);
    json_int(object, "end_ns", subject.to);
    return object;
}

static void add_place(cJSON *object, struct catalog *names, uint32_t resource, uint32_t stack)
{
    const struct named_frame *site = catalog_site(names, stack);
    json_text(object, "resource", catalog_resource(names, resource)->name);
    json_take_text(object, "site", site ? frame_label(site) : NULL);
    cJSON_AddItemToObject(object, "stack", json_stack(names, stack));
}

void json_add_step_details(cJSON *object, struct catalog *names, const struct step *step)
{
    json_text(object, "state", state_word(step->state));
    json_text(object, "cause", step->cause ? cause_word(step->cause) : NULL);
    add_place(object, names, step->resource, step->stack);
    if (step->state == STATE_READY) {
        cJSON *behind = cJSON_AddArrayToObject(object, "behind");
        for (int i = 0; i < MAX_BEHIND && step->behind[i]; i++)
            cJSON_AddItemToArray(behind, json_actor(names, step->behind[i]));
    } else if (step->state == STATE_WAITING) {
        json_text(object, "syscall", catalog_call(names, step->call));
        cJSON_AddItemToObject(object, "waker", json_actor(names, step->waker));
        cJSON_AddItemToObject(object, "waker_stack", json_stack(names, step->waker_stack));
        cJSON_AddBoolToObject(object, "in_transit", step->flags & STEP_TRANSIT);
        cJSON_AddBoolToObject(object, "for_room", step->flags & STEP_FOR_ROOM);
        cJSON_AddBoolToObject(object, "ended", !(step->flags & STEP_UNENDED));
        json_take_text(object, "beyond_capture", beyond_capture(names, step));
    }
}

void json_add_vias(cJSON *object, struct catalog *names, const struct path *path, uint32_t id)
{
    g_autoptr(GPtrArray) vias = g_ptr_array_new();
    for (const struct via *via = path_via(path, id); via; via = path_via(path, via->outer))
        g_ptr_array_add(vias, (void *)via);
    cJSON *contention = cJSON_AddArrayToObject(object, "via");
    cJSON *replies = cJSON_AddArrayToObject(object, "serving");
    for (size_t i = vias->len; i--;) {
        const struct via *via = vias->pdata[i];
        cJSON *wait = json_append_object(via->for_reply ? replies : contention);
        cJSON_AddItemToObject(wait, "actor", json_actor(names, via->actor));
        json_maybe_int(wait, "request", via->request, via->request);
        json_text(wait, "cause", cause_word(via->cause));
        add_place(wait, names, via->resource, via->stack);
    }
}

// JSON allows DEL and U+0080 to U+009F as they are, but a terminal may obey them.
static char *without_controls(const char *json)
{
    if (!strpbrk(json, "\x7f\xc2"))
        return g_strdup(json);
    GString *text = g_string_new(NULL);
    for (const uint8_t *at = (const uint8_t *)json; *at; at++) {
        bool is_wide = at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0;
        if (is_wide || *at == 0x7f)
            g_string_append_printf(text, "\\u%04x", is_wide ? *++at : *at);
        else
            g_string_append_c(text, (char)*at);
    }
    return g_string_free(text, false);
}

char *json_finish(cJSON *value)
{
    char *printed = cJSON_PrintUnformatted(value);
    char *text = printed ? without_controls(printed) : NULL;
    cJSON_free(printed);
    cJSON_Delete(value);
    return text;
}

void json_write(FILE *out, cJSON *value)
{
    g_autofree char *text = json_finish(value);
    fputs(text, out);
}

void json_write_open(FILE *out, cJSON *object)
{
    g_autofree char *text = json_finish(object);
    fwrite(text, 1, strlen(text) - 1, out);
}
