// Batches, in words and as JSON.
#include <inttypes.h>

#include "causal/fanouts/batches.h"
#include "causal/sentences.h"
#include "causal/units.h"

static const char *const limit_words[] = {
    [LIMIT_NONE] = "none", [LIMIT_WORKERS] = "workers", [LIMIT_THREADS] = "threads",
    [LIMIT_GATE] = "gate", [LIMIT_SPAWNER] = "spawner", [LIMIT_SUPPLY] = "supply",
    [LIMIT_CPU] = "cpu",   [LIMIT_UNKNOWN] = "unknown"};

void append_batch(GString *text, struct catalog *names, const struct batch *batch)
{
    const struct actor *example = catalog_actor(names, batch->example);
    if (batch->calls) {
        g_string_append_printf(text, "%" PRId64 " %s", batch->calls,
                               batch->call.cause == CAUSE_TIMER ? "sleeps" : "blocking calls");
        append_site(text, names, batch->call.stack);
        g_string_append(text, " by ");
    }
    g_string_append_printf(text, "%" PRId64 " %s such as ", batch->members,
                           example->is_task               ? "tasks"
                           : example->pid == example->tid ? "processes"
                                                          : "threads");
    append_actor(text, names, batch->example);
}

void append_limit(GString *text, struct catalog *names, const struct batch *batch)
{
    const char *gate = catalog_resource(names, batch->gate.resource)->name;
    switch (batch->limit) {
    case LIMIT_NONE:
        g_string_append(text, "nothing held them back");
        break;
    case LIMIT_WORKERS:
        g_string_append_printf(text, "all %" PRId64 " were occupied", batch->members);
        break;
    case LIMIT_THREADS:
        g_string_append_printf(text, "on average %.1f more queued for a thread", batch->queued);
        break;
    case LIMIT_GATE:
        g_string_append_printf(text, "on average %.1f more waited for their turn%s%s",
                               batch->queued, gate ? " at " : "", gate ?: "");
        append_site(text, names, batch->gate.stack);
        break;
    case LIMIT_SPAWNER:
        append_actor(text, names, batch->parent);
        g_string_append(text, " started one only when another had ended");
        break;
    case LIMIT_SUPPLY:
        g_string_append(text, "the rest were waiting to be given work");
        break;
    case LIMIT_CPU:
        g_string_append(text, "they used all the CPU that they could get");
        break;
    case LIMIT_UNKNOWN:
        g_string_append(text, "they were started no faster, for a reason that was not seen");
        break;
    }
}

static void add_phase(cJSON *phases, const struct batch *batch, const char *name, int64_t from,
                      int64_t to, GString *about)
{
    cJSON *phase = json_append_object(phases);
    json_text(phase, "name", name);
    json_int(phase, "start_ns", from);
    json_int(phase, "dur_ns", to - from);
    json_take_text(
        phase, "text",
        g_strdup_printf("%s: %s (%.0f%%), %s.", name, DURATION(to - from),
                        100.0 * (double)(to - from) / (double)MAX(1, batch->end - batch->start),
                        about->str));
}

static cJSON *phases_json(struct catalog *names, const struct batch *batch)
{
    cJSON *phases = cJSON_CreateArray();
    g_autoptr(GString) about = g_string_new(NULL);
    g_string_printf(about, "until %" PRId64 " %s at work", batch->plateau,
                    batch->plateau == 1 ? "was" : "were");
    g_string_append(about, batch->starts_slowly ? " and past a slow first round" : "");
    add_phase(phases, batch, "cold start", batch->start, batch->steady_start, about);
    g_string_printf(about, "%.1f at a time; ", batch->concurrency);
    append_limit(about, names, batch);
    add_phase(phases, batch, "steady state", batch->steady_start, batch->tail_start, about);
    g_string_assign(about, "ending with ");
    append_actor(about, names, batch->last.actor);
    if (batch->end - batch->last.alone_since > (batch->end - batch->tail_start) / 10 &&
        batch->plateau > 1)
        g_string_append_printf(about, " alone for %s",
                               DURATION(batch->end - batch->last.alone_since));
    add_phase(phases, batch, "tail", batch->tail_start, batch->end, about);
    return phases;
}

bool is_worth_telling(const struct batch *batch)
{
    if (batch->limit == LIMIT_SUPPLY && !batch->call.cause)
        return false;
    return MAX(batch->calls, batch->members) > OPEN_FAN_OUT &&
           (batch->plateau > 1 || batch->limit == LIMIT_THREADS || batch->limit == LIMIT_GATE);
}

cJSON *batches_json(struct catalog *names, const GArray *batches)
{
    cJSON *array = cJSON_CreateArray();
    for (size_t i = 0; i < batches->len; i++) {
        const struct batch *batch = &g_array_index(batches, struct batch, i);
        if (!is_worth_telling(batch))
            continue;
        GString *text = g_string_new(NULL);
        append_batch(text, names, batch);
        g_string_append_printf(text, " took %s in all, and typically %s each.",
                               DURATION(batch->end - batch->start), DURATION(batch->typical_ns));
        cJSON *object = json_append_object(array);
        json_take_text(object, "text", g_string_free(text, false));
        cJSON_AddItemToObject(object, "parent", json_actor(names, batch->parent));
        json_int(object, "members", batch->members);
        json_maybe_int(object, "calls", batch->calls, batch->calls);
        json_int(object, "start_ns", batch->start);
        json_int(object, "dur_ns", batch->end - batch->start);
        json_int(object, "typical_ns", batch->typical_ns);
        json_int(object, "plateau", batch->plateau);
        cJSON_AddNumberToObject(object, "concurrency",
                                (double)(int64_t)(batch->concurrency * 100) / 100);
        json_text(object, "limit", limit_words[batch->limit]);
        cJSON_AddItemToObject(object, "phases", phases_json(names, batch));
    }
    return array;
}
