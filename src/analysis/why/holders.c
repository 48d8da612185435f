/* For each job, the one thing that held up its start, and for each wait, its end: whichever of the
 * candidates let go last. */
#include <stdlib.h>

#include "analysis/saturate.h"
#include "analysis/why/graph.h"

/* Of two that let go together, the one that says more is blamed. */
static void offer_until(struct item *item, uint32_t holder, enum why_how how, int64_t until_ns)
{
    if (until_ns > item->released_ns || (until_ns == item->released_ns && how < item->how)) {
        item->holder = holder;
        item->how = (uint8_t)how;
        item->released_ns = until_ns;
    }
}

void graph_offer(struct graph *graph, uint32_t at, uint32_t holder, enum why_how how)
{
    struct item *item = &graph->items[at];
    const struct item *job = &graph->items[holder];
    bool is_stuck =
        item->flags & ITEM_WAIT ? item->flags & ITEM_UNFINISHED : !(item->flags & ITEM_RAN);
    if (!item_is_job(job))
        item->doubt = DOUBT_UNKNOWN_JOB;
    else if (job->flags & ITEM_RAN)
        offer_until(item, holder, how, job->flags & ITEM_UNFINISHED ? NEVER : job->end_ns);
    else if (is_stuck) /* a job that is still running explains more */
        offer_until(item, holder, how, NEVER - 1);
    else
        item->doubt = DOUBT_NEVER_STARTED;
}

/* A job that never ended runs to the trace's end, and one that never started comes after all. */
static void settle_times(struct item *item, int64_t trace_end_ns)
{
    if (!item_is_job(item))
        return;
    if (!(item->flags & ITEM_RAN)) {
        item->start_ns = item->end_ns = NEVER;
        item->doubt = DOUBT_NEVER_STARTED;
    } else if (item->flags & ITEM_UNFINISHED) {
        item->end_ns = MAX(item->end_ns, trace_end_ns);
    }
    if (!(item->flags & ITEM_TIMED)) {
        item->submitted_ns = item->start_ns;
        item->doubt = DOUBT_NO_SUBMISSION;
    }
}

static void offer_thread(const struct graph *graph, struct item *job, uint32_t before)
{
    const struct item *ahead = &graph->items[before];
    int64_t until_ns = MIN(ahead->end_ns, job->start_ns);
    if (ahead->flags & ITEM_WAIT) { /* the thread was free from when it began to wait */
        until_ns = ahead->start_ns;
        before = ahead->parent;
    }
    if (item_is_job(&graph->items[before]) && until_ns > job->submitted_ns)
        offer_until(job, before, HOW_WORKER_AHEAD, until_ns);
}

/* The holder may be none: a thread that is no job. */
static void offer_own(struct graph *graph, struct item *item)
{
    uint32_t before = item->holder;
    item->holder = 0;
    item->how = HOWS;
    item->released_ns = LONG_AGO;
    if (!item_is_job(item) || !(item->flags & ITEM_TIMED))
        return;
    offer_until(item, item->parent, HOW_SUBMITTER, item->submitted_ns);
    offer_thread(graph, item, before);
}

static int compare_windows(const void *left, const void *right)
{
    const struct window *a = left, *b = right;
    return COMPARE(a->from_ns, b->from_ns);
}

static void merge_gaps(struct graph *graph)
{
    struct window *gaps = graph->gaps;
    size_t last = 0;
    qsort(gaps + 1, graph->gap_count - 1, sizeof *gaps, compare_windows);
    for (size_t i = 1; i < graph->gap_count; i++)
        if (last && gaps[i].from_ns <= gaps[last].to_ns)
            gaps[last].to_ns = MAX(gaps[last].to_ns, gaps[i].to_ns);
        else
            gaps[++last] = gaps[i];
    graph->gap_count = last + 1;
}

/* A thread is busy in a job, but not in the waits and jobs within it, which count for themselves.
 */
static void measure_workers(struct graph *graph)
{
    struct why_busy *rows = calloc(graph->worker_count, sizeof *rows);
    graph->out_of_memory |= !rows;
    for (size_t i = 1; rows && i < graph->item_count; i++) {
        const struct item *job = &graph->items[i];
        const struct worker *worker = &graph->workers[job->worker];
        /* A thread that bears its stream's name is that stream, which has a row already. */
        if (!(job->flags & ITEM_RAN) || worker->is_device ||
            (job->queue && job->queue == worker->label))
            continue;
        int64_t until_ns = MIN(job->end_ns, graph->interval.to_ns);
        int64_t own_ns = until_ns - MAX(job->start_ns, graph->interval.from_ns);
        for (uint32_t at = 0; at < job->child_count && own_ns > 0; at++) {
            const struct item *child = &graph->items[graph->children[job->first_child + at]];
            own_ns -= MAX(
                MIN(child->end_ns, until_ns) - MAX(child->start_ns, graph->interval.from_ns), 0);
        }
        rows[job->worker].job_count +=
            job->start_ns <= until_ns && job->end_ns >= graph->interval.from_ns;
        uint32_t label = graph_runner_label(graph, job);
        rows[job->worker].name = graph_text(graph, label);
        saturating_add(&rows[job->worker].busy_ns, MAX(own_ns, 0));
    }
    for (size_t i = 1; rows && i < graph->worker_count; i++) {
        const struct worker *worker = &graph->workers[i];
        if (!rows[i].job_count)
            continue;
        uint32_t at =
            GRAPH_ADD(graph, graph->busy_rows, graph->busy_row_count, graph->busy_row_capacity);
        graph->busy_rows[at] = (struct why_busy){
            RESOURCE_WORKER, rows[i].name,      graph->processes[worker->process].pid,
            worker->tid,     rows[i].job_count, rows[i].busy_ns};
    }
    free(rows);
}

void graph_find_holders(struct graph *graph)
{
    for (size_t i = 1; i < graph->item_count; i++)
        settle_times(&graph->items[i], graph->interval.to_ns);
    for (size_t i = 1; i < graph->item_count; i++)
        offer_own(graph, &graph->items[i]);
    for (size_t i = 1; i < graph->edge_count; i++) {
        struct edge edge = graph->edges[i];
        bool is_wait = graph->items[edge.item].flags & ITEM_WAIT;
        graph_offer(graph, edge.item, edge.after, is_wait ? HOW_AWAITED : HOW_DEPENDENCY);
    }
    merge_gaps(graph);
    graph_search_groups(graph);
    measure_workers(graph);
}
