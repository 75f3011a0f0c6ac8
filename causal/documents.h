// Everything that whywait says about a subject. The terminal, the server and the exports all come
// through here. docs/formats.md describes the documents.
#pragma once

#include "causal/fold.h"
#include "causal/json.h"

// Raise this when a change alters what these documents say, so that stored ones are not used.
enum { ANALYSIS_VERSION = 2 };

// What was stored under that name, if it is about this subject and still current; or NULL.
char *stored_document(struct analysis *analysis, const char *name, struct subject subject);

// JSON text. For the default subject it was stored when the trace was finished.
char *report_document(struct analysis *analysis, struct subject subject);
char *graph_document(struct analysis *analysis, struct subject subject, bool unfold);

cJSON *report_json(struct analysis *analysis, const struct fold *fold);
cJSON *graph_json(struct analysis *analysis, const struct fold *fold);
cJSON *branches_json(struct analysis *analysis, const struct fold *fold);

void write_path_json(FILE *out, struct analysis *analysis, const struct path *path);
void write_dag_json(FILE *out, struct analysis *analysis, const struct path *path);
void write_dot(FILE *out, struct analysis *analysis, const struct path *path);
