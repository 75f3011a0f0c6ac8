// The pieces that whywait's JSON documents share.
#pragma once

#include <cJSON.h>
#include <stdio.h>

#include "causal/analysis.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(cJSON, cJSON_Delete)

// Every digit is kept, which cJSON's own numbers do not promise.
void json_int(cJSON *object, const char *key, int64_t value);
// null unless `present`.
void json_maybe_int(cJSON *object, const char *key, bool present, int64_t value);
// null for NULL.
void json_text(cJSON *object, const char *key, const char *text);
// The same, and frees the text.
void json_take_text(cJSON *object, const char *key, char *text);
cJSON *json_append_object(cJSON *array);
G_GNUC_PRINTF(3, 4) void json_add_note(cJSON *notes, const char *kind, const char *format, ...);

cJSON *json_document(const char *format);
cJSON *json_actor(struct catalog *names, uint32_t actor);
cJSON *json_stack(struct catalog *names, uint32_t stack);
cJSON *json_subject(struct analysis *analysis, struct subject subject);
// `state`, `cause`, `resource`, `stack` and what else says what a step did.
void json_add_step_details(cJSON *object, struct catalog *names, const struct step *step);
// `via` and `serving`, outermost first.
void json_add_vias(cJSON *object, struct catalog *names, const struct path *path, uint32_t via);

// Text for g_free(). Both free the value.
char *json_finish(cJSON *value);
void json_write(FILE *out, cJSON *value);

// Large arrays are streamed: this writes and frees an object, but leaves out its closing brace.
void json_write_open(FILE *out, cJSON *object);
