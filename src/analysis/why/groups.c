/* What needs the jobs of a stream, a pool, a device or a process in the order of their ends: the
 * job ahead of each, the job that a wait for them all was left with, and how busy they were. */
#include <stdlib.h>

#include "analysis/why/graph.h"

enum {
    FAN_OUT = 16,
    MAX_LEVELS = 9,
    LATE_STAMP_NS = 1000000, /* a job's end may be stamped this long after it woke its waiter */
};

struct member {
    int64_t end_ns;
    int64_t start_ns; /* if it never started, when it was submitted */
    uint32_t item;
};

/* Finds the last of some times that is no later than a bound. Each level holds the earliest of
 * every FAN_OUT in the level below. */
struct earliest_tree {
    int64_t *levels[MAX_LEVELS];
};

/* One group. */
struct search {
    struct graph *graph;
    const struct group *group;
    struct member *members;
    size_t count;
    size_t ran_count; /* these come first */
    struct earliest_tree submissions;
    struct earliest_tree origins;
};

/* ---- The tree ---- */

static bool tree_allocate(struct earliest_tree *tree, size_t count)
{
    int64_t *room = calloc(count + count / (FAN_OUT - 1) + MAX_LEVELS, sizeof *room);
    for (size_t level = 0; room && level < MAX_LEVELS; level++) {
        tree->levels[level] = room;
        room += count;
        count = (count + FAN_OUT - 1) / FAN_OUT;
    }
    return room;
}

static void tree_append(struct earliest_tree *tree, size_t at, int64_t time_ns)
{
    bool is_first = true;
    for (size_t level = 0; level < MAX_LEVELS; level++, at /= FAN_OUT) {
        if (!is_first && tree->levels[level][at] <= time_ns)
            return;
        tree->levels[level][at] = time_ns;
        is_first &= at % FAN_OUT == 0;
    }
}

/* One more than its place among the first `end`, or 0. */
static size_t tree_find(const struct earliest_tree *tree, size_t end, int64_t bound_ns)
{
    size_t level = 0;
    while (end && tree->levels[level][end - 1] > bound_ns)
        if (--end % FAN_OUT == 0 && end) {
            end /= FAN_OUT;
            level++;
        }
    for (; end && level; level--)
        for (end *= FAN_OUT; tree->levels[level - 1][end - 1] > bound_ns;)
            end--;
    return end;
}

/* ---- Ancestors ---- */

/* When each job's earliest ancestor was submitted, counted from 1 so that 0 is not yet known. */
static int64_t *find_origins(struct graph *graph)
{
    int64_t *origins = calloc(graph->item_count, sizeof *origins);
    uint32_t *line = calloc(graph->item_count, sizeof *line);
    for (size_t i = 1; origins && line && i < graph->item_count; i++) {
        size_t length = 0;
        uint32_t at = (uint32_t)i;
        for (; at && !origins[at]; at = graph->items[at].parent) {
            origins[at] = NEVER;
            line[length++] = at;
        }
        int64_t origin = at ? origins[at] : NEVER;
        while (length--) {
            const struct item *item = &graph->items[line[length]];
            bool is_wait = item->flags & ITEM_WAIT;
            origin = MIN(origin - 1, is_wait ? item->start_ns : item->submitted_ns) + 1;
            origins[line[length]] = origin;
        }
    }
    if (!line) {
        free(origins);
        origins = NULL;
    }
    free(line);
    return origins;
}

/* ---- Waits ---- */

static size_t count_ended_by(const struct search *search, int64_t time_ns)
{
    size_t low = 0, high = search->ran_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (search->members[middle].end_ns <= time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The first in a range that was submitted after a moment, where submissions are in order. */
static size_t first_submitted_after(const struct search *search, size_t low, size_t high,
                                    int64_t time_ns)
{
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (search->graph->items[search->members[middle].item].submitted_ns <= time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Clocks differ, and waits time out, so a job may outlast the wait that it held up. But nothing
 * waits for the job that it is in, nor at a barrier for another that is waiting there too. */
static bool may_outlast(const struct graph *graph, const struct item *job, const struct item *wait)
{
    if (job->worker == wait->worker)
        return false;
    const uint32_t *child = graph_child_before(graph, job, wait->end_ns);
    const struct item *last = &graph->items[child ? *child : 0];
    return !(last->flags & ITEM_WAIT) || last->queue != wait->queue;
}

static void offer_jobs(const struct search *search, uint32_t at)
{
    struct graph *graph = search->graph;
    const struct item *wait = &graph->items[at];
    size_t ended = count_ended_by(search, wait->flags & ITEM_UNFINISHED ? NEVER : wait->end_ns);
    size_t found = tree_find(&search->origins, ended, wait->start_ns);
    for (int tries = 0; found && tries < FAN_OUT; tries++) {
        const struct item *job = &graph->items[search->members[found - 1].item];
        if (job->worker != wait->worker || job->start_ns >= wait->start_ns ||
            job->end_ns < wait->end_ns)
            break;
        found = tree_find(&search->origins, found - 1, wait->start_ns);
    }
    if (found)
        graph_offer(graph, at, search->members[found - 1].item, HOW_AWAITED);

    /* A process may have jobs of several runtimes, and a wait knows only of its own. */
    int64_t slack_ns = MAX(wait->end_ns - wait->start_ns, LATE_STAMP_NS);
    size_t limit = search->group->kind == GROUP_PROCESS
                       ? count_ended_by(search, wait->end_ns + slack_ns)
                       : search->ran_count;
    found = tree_find(&search->submissions, limit, wait->start_ns);
    uint32_t late = found > ended ? search->members[found - 1].item : 0;
    if (late && may_outlast(graph, &graph->items[late], wait))
        graph_offer(graph, at, late, HOW_AWAITED);
}

/* A job that never started is forgotten once a wait that covered it has ended. */
static void offer_unstarted(const struct search *search, uint32_t at, const struct item *previous)
{
    const struct item *items = search->graph->items, *wait = &items[at];
    size_t after = first_submitted_after(search, search->ran_count, search->count, wait->start_ns);
    uint32_t job = after > search->ran_count ? search->members[after - 1].item : 0;
    if (job && !(previous && previous->end_ns <= wait->start_ns &&
                 items[job].submitted_ns <= previous->start_ns))
        graph_offer(search->graph, at, job, HOW_AWAITED);
}

static void search_for_waits(struct search *search, const struct member *waits, size_t count,
                             const int64_t *origins)
{
    struct graph *graph = search->graph;
    if (tree_allocate(&search->submissions, search->ran_count) &&
        tree_allocate(&search->origins, search->ran_count)) {
        for (size_t i = 0; i < search->ran_count; i++) {
            uint32_t job = search->members[i].item;
            tree_append(&search->submissions, i, graph->items[job].submitted_ns);
            tree_append(&search->origins, i, origins[job] - 1);
        }
        for (size_t i = 0; i < count; i++) {
            offer_jobs(search, waits[i].item);
            offer_unstarted(search, waits[i].item, i ? &graph->items[waits[i - 1].item] : NULL);
        }
    } else {
        graph->out_of_memory = true;
    }
    free(search->submissions.levels[0]);
    free(search->origins.levels[0]);
}

/* ---- Streams ---- */

static void offer_jobs_ahead(const struct search *search)
{
    struct graph *graph = search->graph;
    for (size_t i = 0; i < search->count; i++) {
        uint32_t at = search->members[i].item;
        const struct item *job = &graph->items[at];
        if (job->flags & ITEM_POOLED)
            continue;
        if (i)
            graph_offer(graph, at, search->members[i - 1].item, HOW_STREAM_AHEAD);
        if (i < search->ran_count)
            continue;
        size_t behind = first_submitted_after(search, 0, search->ran_count, job->submitted_ns);
        if (behind < search->ran_count)
            graph_offer(graph, search->members[behind].item, at, HOW_STREAM_AHEAD);
    }
}

static void measure(const struct search *search)
{
    struct graph *graph = search->graph;
    const struct group *group = search->group;
    struct why_busy row = {group->kind == GROUP_DEVICE ? RESOURCE_DEVICE : RESOURCE_STREAM,
                           graph_text(graph, group->label),
                           .pid = graph->processes[group->process].pid};
    int64_t covered_from_ns = graph->interval.to_ns;
    for (size_t i = search->ran_count; i--;) {
        const struct member *job = &search->members[i];
        int64_t from_ns = MAX(job->start_ns, graph->interval.from_ns);
        row.job_count += from_ns <= MIN(job->end_ns, graph->interval.to_ns);
        row.busy_ns += MAX(MIN(job->end_ns, covered_from_ns) - from_ns, 0);
        covered_from_ns = MIN(covered_from_ns, from_ns);
    }
    if (!row.job_count)
        return;
    if (group->kind == GROUP_QUEUE && graph->items[search->members[0].item].flags & ITEM_POOLED)
        row.resource = RESOURCE_POOL;
    uint32_t at =
        GRAPH_ADD(graph, graph->busy_rows, graph->busy_row_count, graph->busy_row_capacity);
    graph->busy_rows[at] = row;
}

/* ---- Putting them in order ---- */

static int compare_members(const void *left, const void *right)
{
    const struct member *a = left, *b = right;
    int order = COMPARE(a->end_ns, b->end_ns);
    order = order ? order : COMPARE(a->start_ns, b->start_ns);
    return order ? order : COMPARE(a->item, b->item);
}

static void sort_members(struct member *members, size_t count)
{
    for (size_t i = 1; i < count; i++)
        if (compare_members(&members[i - 1], &members[i]) > 0) {
            qsort(members, count, sizeof *members, compare_members);
            return;
        }
}

/* Each group has two shelves: its jobs, and then the waits for it. 0 is none. */
static uint32_t shelf_of(struct graph *graph, const struct item *item, enum group_kind kind)
{
    if (item->flags & ITEM_WAIT)
        return item->queue && graph->groups[item->queue].kind == kind ? 2 * item->queue + 1 : 0;
    uint32_t label = kind == GROUP_QUEUE ? item->queue : kind == GROUP_DEVICE ? item->device : 0;
    bool has_left = (item->flags & (ITEM_CANCELLED | ITEM_RAN)) == ITEM_CANCELLED;
    if (!item_is_job(item) || has_left || (!label && kind != GROUP_PROCESS))
        return 0;
    uint32_t group = graph_group(graph, kind, item->process, label);
    return kind != GROUP_PROCESS || graph->groups[group].is_awaited ? 2 * group : 0;
}

static void search_group(struct graph *graph, const struct group *group, struct member *jobs,
                         size_t job_count, size_t wait_count, const int64_t *origins)
{
    struct search search = {graph, group, jobs, job_count, .ran_count = job_count};
    sort_members(jobs, job_count);
    sort_members(jobs + job_count, wait_count);
    while (search.ran_count && jobs[search.ran_count - 1].end_ns == NEVER)
        search.ran_count--;
    if (group->kind == GROUP_QUEUE)
        offer_jobs_ahead(&search);
    if (group->kind != GROUP_PROCESS)
        measure(&search);
    if (wait_count)
        search_for_waits(&search, jobs + job_count, wait_count, origins);
}

static void search_kind(struct graph *graph, enum group_kind kind, uint32_t *shelves,
                        const int64_t *origins)
{
    size_t member_count = 0;
    for (size_t i = 1; i < graph->item_count; i++)
        member_count += (shelves[i] = shelf_of(graph, &graph->items[i], kind)) != 0;
    size_t *ends = calloc(2 * graph->group_count + 1, sizeof *ends);
    struct member *members = calloc(member_count + 1, sizeof *members);
    graph->out_of_memory |= !ends || !members;
    if (ends && members && member_count && !graph->out_of_memory) {
        for (size_t i = 1; i < graph->item_count; i++)
            ends[shelves[i] + 1] += shelves[i] != 0;
        for (size_t i = 1; i < 2 * graph->group_count; i++)
            ends[i] += ends[i - 1];
        for (size_t i = 1; i < graph->item_count; i++) {
            const struct item *item = &graph->items[i];
            if (shelves[i])
                members[ends[shelves[i]]++] = (struct member){
                    item->end_ns, item->start_ns == NEVER ? item->submitted_ns : item->start_ns,
                    (uint32_t)i};
        }
        for (size_t i = 1; i < graph->group_count; i++)
            search_group(graph, &graph->groups[i], members + ends[2 * i - 1],
                         ends[2 * i] - ends[2 * i - 1], ends[2 * i + 1] - ends[2 * i], origins);
    }
    free(ends);
    free(members);
}

void graph_search_groups(struct graph *graph)
{
    int64_t *origins = find_origins(graph);
    uint32_t *shelves = calloc(graph->item_count, sizeof *shelves);
    graph->out_of_memory |= !origins || !shelves;
    for (enum group_kind kind = 0; origins && shelves && kind < GROUP_KINDS; kind++)
        search_kind(graph, kind, shelves, origins);
    free(origins);
    free(shelves);
}
