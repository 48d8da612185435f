#include "analysis/why/tally.h"

#include <stdio.h>
#include <stdlib.h>

#include "analysis/saturate.h"

/* Rows that agree up to `is_own` are ways of one cause. It has no padding, to be hashed whole. */
struct tally_key {
    uint32_t kind;
    uint32_t doubt;
    uint32_t name;
    uint32_t is_own;
    uint32_t how;
    uint32_t other;
    uint32_t place;
    uint32_t caller;
};

struct tally_row {
    struct tally_key key;
    uint32_t last_job;
    bool never_ended;
    int64_t ns;
    int64_t first_ns;
    int64_t count;
};

/* NULL if there is no memory. */
static struct tally_row *add_time(struct cause_tally *tally, struct tally_key key,
                                  struct window window, uint32_t weight)
{
    struct graph *graph = tally->graph;
    uint64_t hash = hash_text(0, (struct text){(const char *)&key, sizeof key});
    struct hash_search search = hash_search_for(hash);
    uint32_t at = 0;
    bool is_found = false;
    while (!is_found && hash_index_next(&tally->index, &search, &at))
        is_found = memcmp(&tally->rows[at].key, &key, sizeof key) == 0;
    if (!is_found) {
        at = GRAPH_ADD(graph, tally->rows, tally->row_count, tally->row_capacity);
        if (graph->out_of_memory || !hash_index_add(&tally->index, hash, at)) {
            graph->out_of_memory = true;
            return NULL;
        }
        tally->rows[at] = (struct tally_row){key, .first_ns = NEVER};
    }
    struct tally_row *row = &tally->rows[at];
    int64_t ns;
    if (__builtin_mul_overflow(window.to_ns - window.from_ns, (int64_t)weight, &ns))
        ns = INT64_MAX;
    saturating_add(&row->ns, ns);
    row->first_ns = MIN(row->first_ns, window.from_ns);
    return row;
}

static uint32_t place_of(struct graph *graph, const struct item *job, enum why_how how)
{
    const struct worker *worker = &graph->workers[job->worker];
    bool is_on_stream = job->queue && !(job->flags & ITEM_POOLED);
    if (how != HOW_STREAM_AHEAD && how != HOW_WORKER_AHEAD && job->device)
        return job->device;
    if (how == HOW_STREAM_AHEAD || (how != HOW_WORKER_AHEAD && is_on_stream))
        return job->queue;
    uint32_t label = graph_runner_label(graph, job);
    if (label)
        return label;
    char text[32];
    snprintf(text, sizeof text, "thread %lld", (long long)worker->tid);
    return graph_label(graph, text_of(text));
}

void cause_tally_charge(void *context, const struct charge *charge)
{
    struct cause_tally *tally = context;
    const struct item *items = tally->graph->items, *job = &items[charge->job];
    struct tally_key key = {charge->kind, .doubt = charge->doubt};
    if (charge->kind == WHY_WORK) {
        key.name = job->name;
        key.how = charge->how;
        key.other = items[charge->other].name;
        key.caller = job->caller;
        key.place = place_of(tally->graph, job, charge->how);
        if (job->flags & (ITEM_EXCHANGE | ITEM_STAND_IN))
            key.how = job->flags & ITEM_EXCHANGE ? HOW_EXCHANGE : HOW_LATE;
    }
    struct tally_row *row = add_time(tally, key, charge->window, charge->weight);
    if (!row)
        return;
    row->never_ended |= charge->kind == WHY_WORK && job->flags & ITEM_UNFINISHED;
    row->count += row->last_job != charge->job;
    row->last_job = charge->job;
}

void cause_tally_own(struct cause_tally *tally, uint32_t name, struct window window, bool is_new)
{
    struct tally_key key = {WHY_WORK, .name = name, .is_own = true, .how = HOW_OWN};
    struct tally_row *row = add_time(tally, key, window, 1);
    if (row)
        row->count += is_new;
}

/* ---- Causes ---- */

static int compare_identities(const struct tally_row *a, const struct tally_row *b)
{
    return memcmp(&a->key, &b->key, offsetof(struct tally_key, how));
}

static int compare_rows(const void *left, const void *right)
{
    return compare_identities(left, right);
}

static int compare_ways(const void *left, const void *right)
{
    const struct why_way *a = left, *b = right;
    int order = COMPARE(b->ns, a->ns);
    order = order ? order : COMPARE(a->how, b->how);
    order = order ? order : strcmp(a->other, b->other);
    order = order ? order : strcmp(a->place, b->place);
    return order ? order : strcmp(a->queued_by, b->queued_by);
}

static int compare_causes(const void *left, const void *right)
{
    const struct why_cause *a = left, *b = right;
    int order = COMPARE(b->ns, a->ns);
    order = order ? order : COMPARE(a->kind, b->kind);
    order = order ? order : strcmp(a->name, b->name);
    return order ? order : strcmp(a->category, b->category);
}

static struct why_cause cause_of(struct graph *graph, const struct tally_row *rows, size_t count)
{
    static const char *const doubts[DOUBTS] = {[DOUBT_NONE] = "(nothing running)",
                                               [DOUBT_UNKNOWN_JOB] = "(unknown job)",
                                               [DOUBT_NEVER_STARTED] = "(job never started)",
                                               [DOUBT_NOT_SUBMITTED] = "(not yet submitted)",
                                               [DOUBT_NO_SUBMISSION] = "(unknown submission)",
                                               [DOUBT_NO_SYNC_RECORD] = "(unknown stream)",
                                               [DOUBT_CYCLE] = "(dependency cycle)",
                                               [DOUBT_GAP] = "(dropped events)",
                                               [DOUBT_OTHER_RANK] = "(other ranks)"};
    const struct name *name = &graph->names.names[rows->key.name];
    struct why_cause cause = {rows->key.kind, rows->key.doubt, name->category,
                              doubts[rows->key.doubt], .first_ns = NEVER};
    if (cause.kind == WHY_WORK) {
        cause.name = name->name;
        cause.ways = calloc(count, sizeof *cause.ways);
        graph->out_of_memory |= !cause.ways;
    }
    for (const struct tally_row *row = rows; row < rows + count; row++) {
        saturating_add(&cause.ns, row->ns);
        cause.first_ns = MIN(cause.first_ns, row->first_ns);
        cause.count += row->count;
        cause.never_ended |= row->never_ended;
        if (cause.ways)
            cause.ways[cause.way_count++] = (struct why_way){
                row->key.how, graph_text(graph, row->key.other), graph_text(graph, row->key.place),
                graph_text(graph, row->key.caller), row->ns};
    }
    if (cause.ways)
        qsort(cause.ways, cause.way_count, sizeof *cause.ways, compare_ways);
    return cause;
}

struct why_cause *cause_tally_take(struct cause_tally *tally, size_t *count)
{
    struct graph *graph = tally->graph;
    struct why_cause *causes = calloc(tally->row_count + 1, sizeof *causes);
    struct tally_row *rows = tally->rows;
    graph->out_of_memory |= !causes;
    *count = 0;
    if (causes && tally->row_count) {
        qsort(rows, tally->row_count, sizeof *rows, compare_rows);
        for (size_t first = 0, end = 0; first < tally->row_count; first = end) {
            while (end < tally->row_count && compare_identities(&rows[first], &rows[end]) == 0)
                end++;
            causes[(*count)++] = cause_of(graph, rows + first, end - first);
        }
        qsort(causes, *count, sizeof *causes, compare_causes);
    }
    free(rows);
    hash_index_free(&tally->index);
    *tally = (struct cause_tally){.graph = graph};
    return causes;
}

void causes_free(struct why_cause *causes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        free(causes[i].ways);
    free(causes);
}
