/* The order of the work: read, find what held each thing up, then walk back from each call's waits.
 */
#include "analysis/why/why.h"

#include <stdlib.h>

#include "analysis/saturate.h"
#include "analysis/why/path.h"
#include "analysis/why/tally.h"

struct why {
    struct graph graph;
    struct reading reading;
    struct walk *walk;
    struct path path;
    struct why_report report;
};

/* The selected waits of one name. */
struct call {
    struct why_wait row;
    struct stretch *stretches;
    size_t count;
    size_t capacity;
};

bool why_first_job(const struct stats *stats, int64_t *time_ns)
{
    *time_ns = NEVER;
    for (size_t i = 0; i < stats->row_count; i++) {
        const struct stats_row *row = stats->rows[i];
        if (row->spans.count &&
            (row->spans.queued_count || strcmp(row->category, CATEGORY_JOB) == 0 ||
             strcmp(row->category, CATEGORY_COLLECTIVE) == 0))
            *time_ns = MIN(*time_ns, row->spans.first_start_ns);
    }
    return *time_ns != NEVER;
}

struct why *why_create(struct why_options options)
{
    struct why *why = calloc(1, sizeof *why);
    if (!why)
        return NULL;
    bool ok = graph_init(&why->graph);
    reading_init(&why->reading, &why->graph, options);
    if (!ok)
        why_destroy(why);
    return ok ? why : NULL;
}

void why_destroy(struct why *why)
{
    if (!why)
        return;
    for (size_t i = 0; i < why->report.wait_count; i++) {
        const struct why_wait *wait = &why->report.waits[i];
        causes_free(wait->causes, wait->cause_count);
        causes_free(wait->meanwhile, wait->meanwhile_count);
    }
    free(why->report.waits);
    path_free(&why->path);
    walk_destroy(why->walk);
    reading_free(&why->reading);
    graph_free(&why->graph);
    free(why);
}

struct sink *why_sink(struct why *why)
{
    return &why->reading.sink;
}

/* ---- Selecting ---- */

static void narrow_interval(struct graph *graph)
{
    struct window all = {INT64_MAX, 0}, *interval = &graph->interval;
    for (size_t i = 1; i < graph->process_count; i++) {
        all.from_ns = MIN(all.from_ns, graph->processes[i].window.from_ns);
        all.to_ns = MAX(all.to_ns, graph->processes[i].window.to_ns);
    }
    interval->to_ns = MIN(interval->to_ns, all.to_ns);
    interval->from_ns = MIN(MAX(interval->from_ns, all.from_ns), interval->to_ns);
}

static bool select_wait(const struct why *why, const struct item *wait, struct window *window)
{
    const struct graph *graph = &why->graph;
    const struct why_filter *filter = &why->reading.options.filter;
    const struct worker *worker = &graph->workers[wait->worker];
    const struct name *name = &graph->names.names[wait->name];
    struct window wanted = graph->processes[worker->process].window;
    *window = (struct window){MAX(wait->start_ns, wanted.from_ns), MIN(wait->end_ns, wanted.to_ns)};
    return window->to_ns >= window->from_ns && wait->end_ns <= why->reading.until_ns &&
           (window->to_ns > window->from_ns || wait->end_ns == wait->start_ns) &&
           window->to_ns - window->from_ns >= filter->min_duration_ns &&
           (!filter->keeps_name ||
            filter->keeps_name(filter->context, name->category, name->name)) &&
           (!filter->keeps_thread ||
            filter->keeps_thread(filter->context, graph_text(graph, worker->label), worker->tid));
}

/* Finds the next job that a thread ran within a wait, from the child `*next` on. `rest` is what is
 * left of the wait, and is left with what follows that job. */
static bool take_job_within(const struct graph *graph, struct stretch *rest, uint32_t *next,
                            struct charge *charge)
{
    const struct item *wait = &graph->items[rest->wait];
    while (*next < wait->child_count) {
        uint32_t at = graph->children[wait->first_child + (*next)++];
        const struct item *job = &graph->items[at];
        struct window run = {MAX(job->start_ns, rest->window.from_ns),
                             MIN(job->end_ns, rest->window.to_ns)};
        if (item_is_job(job) && run.from_ns < run.to_ns) {
            *charge = (struct charge){WHY_WORK, DOUBT_NONE, at, HOW_INLINE, rest->wait, run, 1};
            rest->window.from_ns = run.to_ns;
            return true;
        }
    }
    return false;
}

static void add_stretch(struct graph *graph, struct call *call, struct stretch stretch)
{
    uint32_t at = GRAPH_ADD(graph, call->stretches, call->count, call->capacity);
    if (graph->out_of_memory)
        return;
    call->stretches[at] = stretch;
    call->row.count++;
    call->row.unfinished_count += !!(graph->items[stretch.wait].flags & ITEM_UNFINISHED);
    int64_t blocked_ns = stretch.window.to_ns - stretch.window.from_ns;
    struct charge job;
    for (uint32_t next = 0; take_job_within(graph, &stretch, &next, &job);)
        blocked_ns -= job.window.to_ns - job.window.from_ns;
    saturating_add(&call->row.total_ns, blocked_ns);
}

static int compare_waits(const void *left, const void *right)
{
    const struct why_wait *a = left, *b = right;
    int order = COMPARE(b->total_ns, a->total_ns);
    order = order ? order : strcmp(a->name, b->name);
    return order ? order : strcmp(a->category, b->category);
}

/* `calls` has room for every name. Returns how many there are, longest first. */
static size_t gather_calls(struct why *why, struct call *calls)
{
    struct graph *graph = &why->graph;
    for (size_t i = 1; i < graph->item_count; i++) {
        const struct item *item = &graph->items[i];
        struct stretch stretch = {.wait = (uint32_t)i};
        why->report.job_count += item_is_job(item);
        if (item->flags & ITEM_WAIT && select_wait(why, item, &stretch.window))
            add_stretch(graph, &calls[item->name], stretch);
    }
    size_t count = 0;
    for (size_t i = 0; i < graph->names.count; i++) {
        if (!calls[i].stretches)
            continue;
        calls[count] = calls[i];
        calls[count].row.category = graph->names.names[i].category;
        calls[count++].row.name = graph->names.names[i].name;
    }
    qsort(calls, count, sizeof *calls, compare_waits);
    return count;
}

/* Each name takes a sweep, so there must be a limit. */
static size_t fold_calls(struct graph *graph, struct call *calls, size_t count)
{
    if (count <= WHY_MAX_WAIT_NAMES + 1)
        return count;
    struct call *rest = &calls[WHY_MAX_WAIT_NAMES];
    rest->row.category = "";
    rest->row.name = NAME_FOLDED;
    for (struct call *call = rest + 1; call < calls + count; call++) {
        for (size_t i = 0; i < call->count; i++)
            add_stretch(graph, rest, call->stretches[i]);
        free(call->stretches);
    }
    return WHY_MAX_WAIT_NAMES + 1;
}

/* ---- The report ---- */

/* A thread that runs a job while it waits is not blocked, so those runs are cut out. */
static void set_aside_jobs(struct graph *graph, struct call *call)
{
    struct cause_tally tally = {.graph = graph};
    for (size_t i = 0, count = call->count; i < count; i++) {
        struct stretch rest = call->stretches[i], before = rest;
        struct charge job;
        for (uint32_t next = 0; take_job_within(graph, &rest, &next, &job); before = rest) {
            cause_tally_charge(&tally, &job);
            before.window.to_ns = job.window.from_ns;
            uint32_t at = GRAPH_ADD(graph, call->stretches, call->count, call->capacity);
            call->stretches[at] = before;
        }
        call->stretches[i] = rest;
    }
    call->row.meanwhile = cause_tally_take(&tally, &call->row.meanwhile_count);
}

static void explain(struct why *why, struct call *call)
{
    struct why_report *report = &why->report;
    struct cause_tally tally = {.graph = &why->graph};
    struct why_wait *wait = &report->waits[report->wait_count++];
    set_aside_jobs(&why->graph, call);
    *wait = call->row;
    walk_back(why->walk, call->stretches, call->count, cause_tally_charge, &tally);
    free(call->stretches);
    wait->causes = cause_tally_take(&tally, &wait->cause_count);
    report->unfinished_waits += wait->unfinished_count;
    for (size_t i = 0; i < wait->cause_count; i++) {
        const struct why_cause *cause = &wait->causes[i];
        report->blames_unfinished_job |= cause->never_ended;
        if (cause->kind == WHY_UNKNOWN)
            saturating_add(&report->unknown_ns[cause->doubt], cause->ns);
    }
}

static int compare_busy(const void *left, const void *right)
{
    const struct why_busy *a = left, *b = right;
    int order = COMPARE(a->resource, b->resource);
    order = order ? order : COMPARE(b->busy_ns, a->busy_ns);
    order = order ? order : strcmp(a->name, b->name);
    order = order ? order : COMPARE(a->pid, b->pid);
    return order ? order : COMPARE(a->tid, b->tid);
}

const struct why_report *why_finish(struct why *why, struct error *error)
{
    struct graph *graph = &why->graph;
    struct why_report *report = &why->report;
    reading_finish(&why->reading);
    narrow_interval(graph);
    if (!graph->out_of_memory)
        graph_find_holders(graph);
    collective_source_link(&why->reading.collectives, 3 * why->reading.options.max_jobs);
    struct call *calls = calloc(graph->names.count, sizeof *calls);
    why->walk = walk_create(graph);
    report->waits = calloc(WHY_MAX_WAIT_NAMES + 1, sizeof *report->waits);
    bool ok = calls && why->walk && report->waits;
    size_t count = ok ? fold_calls(graph, calls, gather_calls(why, calls)) : 0;
    for (size_t i = 0; i < count; i++)
        explain(why, &calls[i]);
    free(calls);
    if (!ok || graph->out_of_memory) {
        error_no_memory(error);
        return NULL;
    }
    report->busy = graph->busy_rows + 1;
    report->busy_count = graph->busy_row_count - 1;
    qsort(report->busy, report->busy_count, sizeof *report->busy, compare_busy);
    report->interval = graph->interval;
    report->dropped = why->reading.dropped;
    report->damaged = why->reading.damaged;
    report->is_bounded = why->reading.until_ns != NEVER;
    return report;
}

struct sink *why_path_sink(struct why *why, int64_t step_number, struct error *error)
{
    return path_init(&why->path, &why->reading, step_number, error) ? &why->path.sink : NULL;
}

bool why_finish_path(struct why *why, struct error *error)
{
    if (why->path.worker) {
        path_finish(&why->path, why->walk);
        why->report.path = &why->path.result;
    }
    return !why->graph.out_of_memory || error_no_memory(error);
}

bool why_is_partial(const struct why_report *report)
{
    bool is_partial = report->unfinished_waits || report->blames_unfinished_job ||
                      report->dropped || report->damaged || report->is_bounded;
    for (size_t i = 0; i < DOUBTS; i++)
        is_partial |= report->unknown_ns[i] > 0;
    return is_partial;
}
