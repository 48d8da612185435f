#include "analysis/why/blame.h"

static struct blame passed_to(uint32_t next, enum why_how how, int64_t since_ns)
{
    return (struct blame){since_ns, next, .how = (uint8_t)how};
}

static struct blame unexplained(enum why_doubt doubt, int64_t since_ns)
{
    return (struct blame){since_ns, .kind = doubt ? WHY_UNKNOWN : WHY_IDLE,
                          .doubt = (uint8_t)doubt};
}

bool graph_has_gap(const struct graph *graph, int64_t from_ns, int64_t to_ns)
{
    size_t low = 1, high = graph->gap_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (graph->gaps[middle].to_ns < from_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low < graph->gap_count && graph->gaps[low].from_ns < to_ns;
}

/* From when the holder let go until `until_ns`. Work that began in a gap may outlast the gap, so
 * one casts doubt on the whole stretch. */
static struct blame lull(const struct graph *graph, const struct item *item, int64_t since_ns,
                         int64_t until_ns)
{
    bool has_gap = graph_has_gap(graph, since_ns, until_ns);
    return unexplained(has_gap ? DOUBT_GAP : item->doubt, since_ns);
}

/* A job that the thread ran while it waited is to blame only if it outlasted what was awaited. */
static struct blame blame_wait(const struct graph *graph, const struct item *wait, int64_t time_ns)
{
    const uint32_t *before = graph_child_before(graph, wait, time_ns);
    const struct item *child = &graph->items[before ? *before : 0];
    bool child_outlasts = before && child->end_ns > wait->released_ns;
    if (child_outlasts && time_ns <= child->end_ns)
        return passed_to(*before, HOW_INLINE, child->start_ns);
    if (time_ns <= wait->released_ns)
        return passed_to(wait->holder, HOW_AWAITED, LONG_AGO);
    int64_t since_ns = child_outlasts ? child->end_ns : MAX(wait->released_ns, wait->start_ns);
    return lull(graph, wait, since_ns < time_ns ? since_ns : LONG_AGO, wait->end_ns);
}

static struct blame blame_run(const struct graph *graph, const struct item *job, int64_t time_ns)
{
    const uint32_t *before = graph_child_before(graph, job, time_ns);
    const struct item *child = &graph->items[before ? *before : 0];
    if (before && time_ns <= child->end_ns)
        return passed_to(*before, HOW_INLINE, child->start_ns);
    if (job->flags & ITEM_OPAQUE)
        return unexplained(DOUBT_OTHER_RANK, before ? child->end_ns : job->start_ns);
    return (struct blame){before ? child->end_ns : job->start_ns, .kind = WHY_WORK};
}

static struct blame blame_submitter(const struct graph *graph, const struct item *job,
                                    int64_t time_ns)
{
    uint32_t at = job->holder;
    const struct item *around = &graph->items[at];
    if (around->flags & ITEM_WAIT) {
        /* A blocking call that queues its own work cannot be waiting for it yet. */
        bool is_own = around->holder && graph->items[around->holder].parent == at;
        if (time_ns > around->start_ns)
            return is_own ? unexplained(DOUBT_NONE, around->start_ns)
                          : passed_to(at, HOW_INLINE, around->start_ns);
        at = item_is_job(&graph->items[around->parent]) ? around->parent : 0;
    }
    if (at)
        return passed_to(at, HOW_SUBMITTER, LONG_AGO);
    return unexplained(job->flags & ITEM_SUBMITTED ? DOUBT_NOT_SUBMITTED : DOUBT_NO_SUBMISSION,
                       LONG_AGO);
}

struct blame blame_at(const struct graph *graph, uint32_t at, int64_t time_ns)
{
    const struct item *item = &graph->items[at];
    if (item->flags & ITEM_WAIT)
        return blame_wait(graph, item, time_ns);
    if (time_ns > item->start_ns)
        return blame_run(graph, item, time_ns);
    if (time_ns > item->released_ns)
        return lull(graph, item, item->released_ns, item->start_ns);
    if (item->how == HOW_SUBMITTER)
        return blame_submitter(graph, item, time_ns);
    return passed_to(item->holder, item->how, LONG_AGO);
}
