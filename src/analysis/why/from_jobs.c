/* Spans with the arguments of event/job.h, as items and edges. A job's submission, its run and
 * whatever names it may come in any order. */
#include <stdlib.h>

#include "analysis/why/source.h"

enum { IDS_A_BLOCK = 16 };

/* Ids come in runs, so neighbours share an entry of the index and a line of the cache. */
struct id_block {
    uint64_t first_id;
    uint32_t items[IDS_A_BLOCK];
};

/* One of the runs of a job that has several, as a task that is suspended does. */
struct piece {
    uint32_t job;
    uint32_t item;
    int64_t start_ns;
};

static struct id_block *block_of(struct job_source *source, uint64_t first_id)
{
    uint64_t hash = hash_mix(0, first_id);
    struct hash_search search = hash_search_for(hash);
    uint32_t at;
    while (hash_index_next(&source->block_index, &search, &at))
        if (source->blocks[at].first_id == first_id)
            return &source->blocks[at];
    struct graph *graph = source->graph;
    at = GRAPH_ADD(graph, source->blocks, source->block_count, source->block_capacity);
    if (graph->out_of_memory || !hash_index_add(&source->block_index, hash, at)) {
        graph->out_of_memory = true;
        return NULL;
    }
    source->blocks[at].first_id = first_id;
    return &source->blocks[at];
}

/* 0 for an id that no job can have. */
static uint32_t job_of(struct job_source *source, uint64_t id)
{
    struct id_block *block =
        id && id < JOB_ID_LIMIT ? block_of(source, id - id % IDS_A_BLOCK) : NULL;
    if (!block)
        return 0;
    uint32_t *item = &block->items[id % IDS_A_BLOCK];
    return *item ? *item : (*item = graph_add_item(source->graph));
}

static uint32_t job_of_span(struct job_source *source, const struct source_span *span)
{
    int64_t id = 0;
    span_integer(span, JOB_KEY_ID, &id);
    uint32_t job = job_of(source, (uint64_t)id);
    return job ? job : graph_add_item(source->graph);
}

/* ---- Lists ---- */

static void read_list(struct job_source *source, struct job_track *track,
                      const struct source_span *span, enum job_key key)
{
    struct graph *graph = source->graph;
    struct text list = {0};
    int64_t only;
    if (span_integer(span, key, &only))
        pending_push(graph, &track->listed, span->order, job_of(source, (uint64_t)only));
    else if (span->args[key] && !span_string(span, key, &list))
        pending_push(graph, &track->listed, span->order, 0);
    for (size_t at = 0; at < list.size; at++) {
        uint64_t id = 0;
        for (; at < list.size && list.data[at] != ','; at++) {
            unsigned digit = (unsigned)(list.data[at] - '0');
            if (list.data[at] != ' ')
                id = digit < 10 && id < JOB_ID_LIMIT ? id * 10 + digit : JOB_ID_LIMIT;
        }
        pending_push(graph, &track->listed, span->order, job_of(source, id));
    }
}

static void add_edges(struct job_source *source, struct job_track *track,
                      const struct source_span *span, enum job_key key, uint32_t item)
{
    struct source_span whole = *span;
    whole.nests = true;
    read_list(source, track, span, key);
    size_t count = pending_take(&track->listed, &whole);
    for (size_t i = 0; i < count; i++)
        graph_add_edge(source->graph, item, track->listed.entries[track->listed.count + i].value);
}

/* ---- Nesting ---- */

static void adopt(struct graph *graph, uint32_t parent, uint32_t child)
{
    uint32_t at = GRAPH_ADD(graph, graph->children, graph->child_count, graph->child_capacity);
    struct item *outer = &graph->items[parent], *inner = &graph->items[child];
    if (!at)
        return;
    graph->children[at] = child;
    outer->first_child = outer->child_count++ ? outer->first_child : at;
    if (inner->flags & ITEM_WAIT)
        inner->parent = parent;
    else if (!(outer->flags & ITEM_WAIT) || outer->child_count == 1)
        inner->holder = parent;
}

/* Gives a run or a wait its times, and all that happened within it. */
static void place(struct graph *graph, struct job_track *track, const struct source_span *span,
                  uint32_t at)
{
    struct item *item = &graph->items[at];
    item->name = span->name;
    item->worker = span->worker;
    item->process = item->process ? item->process : graph->workers[span->worker].process;
    item->start_ns = span->start_ns;
    item->end_ns = span->end_ns;
    item->flags |= span->is_unfinished ? ITEM_UNFINISHED : 0;
    if (!span->nests)
        return;

    struct pending *items = &track->items, *submitted = &track->submitted;
    for (size_t i = 0, count = pending_take(items, span); i < count; i++)
        adopt(graph, at, items->entries[items->count + i].value);
    for (size_t i = 0, count = pending_take(submitted, span); i < count; i++)
        graph->items[submitted->entries[submitted->count + i].value].parent = at;
    uint32_t before = items->count ? items->entries[items->count - 1].value : 0;
    if (item_is_job(item) && item_is_job(&graph->items[before]))
        item->holder = before;
    pending_push(graph, items, span->order, at);
}

/* ---- Each kind of span ---- */

static void read_queue(struct graph *graph, const struct source_span *span, struct item *job)
{
    struct text name;
    bool is_stream = span_string(span, JOB_KEY_STREAM, &name);
    if (!is_stream && !span_string(span, JOB_KEY_POOL, &name))
        return;
    job->queue = graph_label(graph, name);
    job->flags = is_stream ? job->flags & ~ITEM_POOLED : job->flags | ITEM_POOLED;
}

static void add_submission(struct job_source *source, struct job_track *track,
                           const struct source_span *span)
{
    struct graph *graph = source->graph;
    uint32_t at = job_of_span(source, span);
    struct item *job = &graph->items[at];
    struct text name;
    job->flags |= ITEM_SUBMITTED | ITEM_TIMED;
    job->submitted_ns = span->start_ns;
    job->process = graph->workers[span->worker].process;
    if (!job->queue)
        read_queue(graph, span, job);
    if (!job->name && span_string(span, JOB_KEY_NAME, &name))
        job->name = graph_label(graph, name);
    add_edges(source, track, span, JOB_KEY_AFTER, at);
    pending_push(graph, &track->submitted, span->order, at);
    pending_push(graph, &track->uncredited, span->order, at);
}

static void add_piece(struct job_source *source, uint32_t job, uint32_t item, int64_t start_ns)
{
    struct graph *graph = source->graph;
    uint32_t at = GRAPH_ADD(graph, source->pieces, source->piece_count, source->piece_capacity);
    if (!graph->out_of_memory)
        source->pieces[at] = (struct piece){job, item, start_ns};
}

static void add_run(struct job_source *source, struct job_track *track,
                    const struct source_span *span)
{
    struct graph *graph = source->graph;
    uint32_t at = job_of_span(source, span);
    if (graph->items[at].flags & ITEM_RAN) {
        uint32_t first = at;
        at = graph_add_item(graph);
        add_piece(source, first, first, graph->items[first].start_ns);
        add_piece(source, first, at, span->start_ns);
    }
    struct item *job = &graph->items[at];
    int64_t queued_ns;
    source->last_item = at;
    job->flags |= ITEM_RAN;
    job->device = span->device;
    read_queue(graph, span, job);
    if (!(job->flags & ITEM_TIMED) && span_integer(span, JOB_KEY_QUEUED, &queued_ns)) {
        job->flags |= ITEM_TIMED;
        job->submitted_ns = span->start_ns - MIN(MAX(queued_ns, 0), span->start_ns);
    }
    place(graph, track, span, at);
}

static bool waits_for_all(const struct source_span *span)
{
    const struct arg *all = span->args[JOB_KEY_WAITS_FOR_ALL];
    return all && (all->type == ARG_BOOL || all->type == ARG_INTEGER) && all->integer;
}

static void add_wait(struct job_source *source, struct job_track *track,
                     const struct source_span *span)
{
    struct graph *graph = source->graph;
    uint32_t at = graph_add_item(graph);
    struct text queue;
    graph->items[at].flags = ITEM_WAIT;
    source->last_item = at;
    place(graph, track, span, at);
    add_edges(source, track, span, JOB_KEY_WAITS_FOR, at);
    if (waits_for_all(span))
        graph_await_group(graph, at, GROUP_PROCESS, 0);
    else if (span_string(span, JOB_KEY_WAITS_FOR_STREAM, &queue))
        graph_await_group(graph, at, GROUP_QUEUE, graph_label(graph, queue));
    else if (span->args[JOB_KEY_WAITS_FOR_STREAM])
        graph_add_edge(graph, at, 0);
}

static bool add_bookkeeping(struct job_source *source, struct job_track *track,
                            const struct source_span *span)
{
    const char *name = span->text->name;
    if (strcmp(span->text->category, CATEGORY_JOB) != 0)
        return false;
    if (strcmp(name, NAME_JOB_MORE) == 0) {
        read_list(source, track, span, JOB_KEY_AFTER);
        read_list(source, track, span, JOB_KEY_WAITS_FOR);
    } else if (strcmp(name, NAME_JOB_SUBMIT) == 0) {
        add_submission(source, track, span);
    } else if (strcmp(name, NAME_JOB_DEPEND) == 0) {
        add_edges(source, track, span, JOB_KEY_AFTER, job_of_span(source, span));
    } else if (strcmp(name, NAME_JOB_CANCEL) == 0) {
        uint32_t job = job_of_span(source, span);
        source->graph->items[job].flags |= ITEM_CANCELLED;
    } else {
        return false;
    }
    return true;
}

bool job_source_add(struct job_source *source, struct job_track *track,
                    const struct source_span *span)
{
    if (add_bookkeeping(source, track, span))
        return true;
    bool is_run = span->args[JOB_KEY_ID];
    bool is_wait = span->args[JOB_KEY_WAITS_FOR] || span->args[JOB_KEY_WAITS_FOR_STREAM] ||
                   waits_for_all(span) || (span->args[KEY_COLLECTIVE] && !is_run);
    if (is_wait)
        add_wait(source, track, span);
    if (is_run)
        add_run(source, track, span);
    pending_take(&track->listed, span);

    struct pending *jobs = &track->uncredited;
    size_t count = span->is_runtime_call || is_wait ? 0 : pending_take(jobs, span);
    for (size_t i = 0; i < count; i++)
        source->graph->items[jobs->entries[jobs->count + i].value].caller = span->name;
    return is_run || is_wait;
}

/* ---- Jobs that ran in pieces ---- */

static int compare_pieces(const void *left, const void *right)
{
    const struct piece *a = left, *b = right;
    int order = COMPARE(a->job, b->job);
    order = order ? order : COMPARE(a->start_ns, b->start_ns);
    return order ? order : COMPARE(a->item, b->item);
}

static void share_submission(struct item *piece, const struct item *job)
{
    if (!(job->flags & ITEM_SUBMITTED))
        return;
    piece->flags |= ITEM_SUBMITTED | ITEM_TIMED;
    piece->submitted_ns = job->submitted_ns;
    piece->process = job->process;
    piece->caller = job->caller;
    piece->parent = job->parent;
}

/* The first piece has the job's dependencies, each other follows the one before, and whatever
 * named the job means the last. */
void job_source_finish(struct job_source *source)
{
    struct graph *graph = source->graph;
    if (!source->piece_count)
        return;
    struct edge *ends = calloc(graph->item_count, sizeof *ends);
    if (!ends) {
        graph->out_of_memory = true;
        return;
    }
    qsort(source->pieces, source->piece_count, sizeof *source->pieces, compare_pieces);
    size_t edge_count = graph->edge_count;
    for (size_t i = 0; i < source->piece_count; i++) {
        struct piece piece = source->pieces[i];
        struct edge *job = &ends[piece.job];
        share_submission(&graph->items[piece.item], &graph->items[piece.job]);
        if (!job->item)
            job->item = piece.item;
        else if (job->after != piece.item)
            graph_add_edge(graph, piece.item, job->after);
        job->after = piece.item;
    }
    for (struct edge *edge = graph->edges; edge < graph->edges + edge_count; edge++) {
        edge->item = ends[edge->item].item ? ends[edge->item].item : edge->item;
        edge->after = ends[edge->after].after ? ends[edge->after].after : edge->after;
    }
    free(ends);
}

void job_source_free(struct job_source *source)
{
    free(source->blocks);
    free(source->pieces);
    hash_index_free(&source->block_index);
    *source = (struct job_source){.graph = source->graph};
}

void job_track_free(struct job_track *track)
{
    free(track->items.entries);
    free(track->submitted.entries);
    free(track->uncredited.entries);
    free(track->listed.entries);
}
