#include "analysis/why/doings.h"

#include <stdlib.h>

#include "analysis/why/blame.h"
#include "base/array.h"
#include "event/collective.h"
#include "event/correction.h"

enum { BATCH_BYTES = 16 * KIB };

struct doer {
    int64_t since_ns; /* its last begin or end */
    uint64_t span_count;
    bool has_begun;
    uint32_t stand_in;
    uint32_t last_child;
};

struct doing {
    struct stacked_span span;
    uint32_t name;
};

/* Some of a thread's time. Lists of them are sorted by thread, and then by time. */
struct period {
    struct window window;
    uint32_t worker;
    uint32_t item;
};

void doings_init(struct doings *doings, struct graph *graph)
{
    *doings = (struct doings){.graph = graph,
                              .stacks = {.entry_size = sizeof(struct doing)},
                              .outside = graph_label(graph, text_of(NAME_IN_NO_SPAN))};
}

void doings_free(struct doings *doings)
{
    span_stacks_free(&doings->stacks);
    buffer_free(&doings->batch);
    spool_free(&doings->spool);
    free(doings->doers);
    free(doings->places);
    free(doings->awaited.periods);
    *doings = (struct doings){.graph = doings->graph};
}

/* ---- Reading ---- */

/* NULL if there is no memory. */
static struct doer *doer_of(struct doings *doings, uint32_t worker)
{
    if (ARRAY_RESERVE(doings->doers, doings->doer_capacity, worker + 1))
        return &doings->doers[worker];
    doings->graph->out_of_memory = true;
    return NULL;
}

static void put_batch_aside(struct doings *doings)
{
    struct graph *graph = doings->graph;
    uint32_t at = GRAPH_ADD(graph, doings->places, doings->place_count, doings->place_capacity);
    graph->out_of_memory |= doings->batch.failed;
    if (!graph->out_of_memory)
        doings->places[at] = spool_put(&doings->spool, doings->batch.data, doings->batch.size);
    buffer_clear(&doings->batch);
    doings->batch_ns = 0;
}

/* The time since the thread's last begin or end was its innermost span's. */
static void pass_time(struct doings *doings, const struct stream *stream, const struct track *track,
                      uint32_t worker, int64_t now_ns)
{
    struct doer *doer = &doings->doers[worker];
    if (!doer->has_begun)
        *doer = (struct doer){MIN(stream->from_ns, now_ns), .has_begun = true};
    if (now_ns <= doer->since_ns)
        return;
    const struct doing *top = span_stacks_top(&doings->stacks, track);
    buffer_put_varint(&doings->batch, worker);
    buffer_put_varint(&doings->batch, top ? top->name : doings->outside);
    buffer_put_signed(&doings->batch, doer->since_ns - doings->batch_ns);
    buffer_put_varint(&doings->batch, (uint64_t)(now_ns - doer->since_ns));
    doer->since_ns = doings->batch_ns = now_ns;
    if (doings->batch.size >= BATCH_BYTES)
        put_batch_aside(doings);
}

void doings_follow(struct doings *doings, const struct stream *stream, const struct track *track,
                   uint32_t worker, const struct event *event, uint32_t name)
{
    struct graph *graph = doings->graph;
    if ((event->kind == EVENT_SPAN && event->flags & SPAN_REPORTED) || !doer_of(doings, worker))
        return;
    pass_time(doings, stream, track, worker, event->time_ns);
    if (event->kind != EVENT_BEGIN) {
        void *entry = span_stacks_find(&doings->stacks, track, event);
        if (entry)
            span_stacks_remove(&doings->stacks, track, entry);
    } else if (strcmp(graph->names.names[name].category, CATEGORY_COLLECTIVE) != 0) {
        /* A collective is either a wait, or goes on beside the thread's work. */
        struct doing *doing = span_stacks_push(&doings->stacks, track, event);
        graph->out_of_memory |= !doing;
        if (doing)
            doing->name = name;
        doings->doers[worker].span_count++;
    }
}

void doings_end_track(struct doings *doings, const struct stream *stream, const struct track *track,
                      uint32_t worker)
{
    if (worker < doings->doer_capacity && doings->doers[worker].has_begun)
        pass_time(doings, stream, track, worker, stream->to_ns);
}

uint64_t doings_count(const struct doings *doings, uint32_t worker)
{
    return worker < doings->doer_capacity ? doings->doers[worker].span_count : 0;
}

/* ---- Periods ---- */

static void add_period(struct graph *graph, struct periods *list, struct period period)
{
    uint32_t at = GRAPH_ADD(graph, list->periods, list->period_count, list->period_capacity);
    if (!graph->out_of_memory)
        list->periods[at] = period;
}

static int compare_periods(const void *left, const void *right)
{
    const struct period *a = left, *b = right;
    int order = COMPARE(a->worker, b->worker);
    order = order ? order : COMPARE(a->window.from_ns, b->window.from_ns);
    order = order ? order : COMPARE(b->window.to_ns, a->window.to_ns);
    return order ? order : COMPARE(b->item, a->item);
}

/* Sorts them, and leaves no overlap: a later one is joined to the earlier, or else dropped. */
static void tidy(struct periods *list, bool joins)
{
    size_t kept = 0;
    if (list->period_count)
        qsort(list->periods, list->period_count, sizeof *list->periods, compare_periods);
    for (size_t i = 0; i < list->period_count; i++) {
        struct period next = list->periods[i], *last = &list->periods[kept ? kept - 1 : 0];
        if (!kept || last->worker != next.worker || last->window.to_ns <= next.window.from_ns)
            list->periods[kept++] = next;
        else if (joins)
            last->window.to_ns = MAX(last->window.to_ns, next.window.to_ns);
    }
    list->period_count = kept;
}

/* The thread's first that ends after a moment. With none, it starts NEVER. */
static struct window next_period(const struct periods *list, uint32_t worker, int64_t time_ns)
{
    size_t low = 0, high = list->period_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const struct period *period = &list->periods[middle];
        if (period->worker != worker ? period->worker < worker : period->window.to_ns <= time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low < list->period_count && list->periods[low].worker == worker
               ? list->periods[low].window
               : (struct window){NEVER, NEVER};
}

/* ---- Items ---- */

uint32_t doings_await(struct doings *doings, uint32_t worker, uint32_t rank, struct window window)
{
    struct graph *graph = doings->graph;
    struct doer *doer = doer_of(doings, worker);
    if (!doer)
        return 0;
    if (!doer->stand_in) {
        uint32_t label = graph_label(graph, text_of(clock_name_of("", rank_of(rank, 0)).text));
        doer->stand_in = graph_add_item(graph);
        graph->items[doer->stand_in] =
            (struct item){LONG_AGO, NEVER, .worker = worker, .device = label,
                          .flags = ITEM_STAND_IN | ITEM_OPAQUE};
    }
    add_period(graph, &doings->awaited, (struct period){window, worker, 0});
    return doer->stand_in;
}

struct finishing {
    struct doings *doings;
    size_t max_items;
    struct periods waits;
    struct periods children;
};

static void add_child(struct finishing *finishing, uint32_t worker, uint32_t name,
                      struct window window)
{
    struct graph *graph = finishing->doings->graph;
    struct doer *doer = &finishing->doings->doers[worker];
    if (name == finishing->doings->outside && graph_has_gap(graph, window.from_ns, window.to_ns))
        return;
    if (finishing->max_items && graph->item_count > finishing->max_items)
        name = graph_label(graph, text_of(NAME_FOLDED));
    struct item *last = &graph->items[doer->last_child];
    if (doer->last_child && last->name == name && last->end_ns == window.from_ns) {
        last->end_ns = window.to_ns;
        return;
    }
    doer->last_child = graph_add_item(graph);
    graph->items[doer->last_child] = (struct item){window.from_ns,
                                                   window.to_ns,
                                                   .name = name,
                                                   .worker = worker,
                                                   .device = graph->items[doer->stand_in].device,
                                                   .flags = ITEM_STAND_IN};
    add_period(graph, &finishing->children, (struct period){window, worker, doer->last_child});
}

/* Keeps what was awaited of it, less the thread's own waits, which are explained in turn. */
static void add_doing(struct finishing *finishing, uint32_t worker, uint32_t name,
                      struct window window)
{
    for (int64_t now_ns = window.from_ns; now_ns < window.to_ns;) {
        struct window awaited = next_period(&finishing->doings->awaited, worker, now_ns);
        if ((now_ns = MAX(now_ns, awaited.from_ns)) >= window.to_ns)
            return;
        struct window wait = next_period(&finishing->waits, worker, now_ns);
        int64_t until_ns = MIN(MIN(window.to_ns, awaited.to_ns), wait.from_ns);
        if (until_ns > now_ns)
            add_child(finishing, worker, name, (struct window){now_ns, until_ns});
        now_ns = until_ns > now_ns ? until_ns : wait.to_ns;
    }
}

static bool is_awaited(const struct doings *doings, uint64_t worker)
{
    return worker < doings->doer_capacity && doings->doers[worker].stand_in;
}

static void add_batch(struct finishing *finishing, struct cursor batch)
{
    for (int64_t to_ns = 0; cursor_left(&batch) && !finishing->doings->graph->out_of_memory;) {
        uint32_t worker = (uint32_t)cursor_varint(&batch), name = (uint32_t)cursor_varint(&batch);
        int64_t from_ns = to_ns + cursor_signed(&batch);
        to_ns = from_ns + (int64_t)cursor_varint(&batch);
        if (is_awaited(finishing->doings, worker))
            add_doing(finishing, worker, name, (struct window){from_ns, to_ns});
    }
}

static void adopt_children(struct doings *doings, const struct periods *children)
{
    struct graph *graph = doings->graph;
    for (size_t i = 0; i < children->period_count; i++) {
        uint32_t at = GRAPH_ADD(graph, graph->children, graph->child_count, graph->child_capacity);
        struct item *parent = &graph->items[doings->doers[children->periods[i].worker].stand_in];
        if (!at)
            return;
        graph->children[at] = children->periods[i].item;
        parent->first_child = parent->child_count++ ? parent->first_child : at;
    }
}

void doings_finish(struct doings *doings, size_t max_items)
{
    struct graph *graph = doings->graph;
    struct finishing finishing = {doings, .max_items = max_items};
    if (!doings->awaited.period_count)
        return;
    put_batch_aside(doings);
    tidy(&doings->awaited, true);
    for (uint32_t i = 1; i < graph->item_count; i++) {
        const struct item *item = &graph->items[i];
        if (item->flags & ITEM_WAIT && item->start_ns < item->end_ns &&
            is_awaited(doings, item->worker))
            add_period(graph, &finishing.waits,
                       (struct period){{item->start_ns, item->end_ns}, item->worker, i});
    }
    tidy(&finishing.waits, false);
    for (size_t i = 0; i < doings->place_count; i++)
        add_batch(&finishing, spool_get(&doings->spool, doings->places[i]));
    for (size_t i = 0; i < finishing.waits.period_count; i++)
        add_period(graph, &finishing.children, finishing.waits.periods[i]);
    tidy(&finishing.children, false);
    adopt_children(doings, &finishing.children);
    struct error error;
    if (!spool_check(&doings->spool, &error))
        warn("what late ranks were doing is partly unknown: %s", error.text);
    free(finishing.waits.periods);
    free(finishing.children.periods);
}
