#include "analysis/why/from_collectives.h"

#include <stdlib.h>

#include "analysis/ranks/progress.h"

#define NO_RANK UINT32_MAX

struct collective_record {
    struct window time;
    uint32_t rank;
    uint32_t item;
    uint32_t taken; /* of this one and those after it with the same rank and times */
};

/* A process that has a rank. */
struct member {
    uint32_t rank;
    uint32_t process;
    bool has_collectives;
};

void collective_source_init(struct collective_source *source, struct graph *graph)
{
    *source = (struct collective_source){.graph = graph};
    rank_set_init(&source->set);
    doings_init(&source->doings, graph);
    source->gatherer = gatherer_create(&source->set, GATHER_COLLECTIVES);
    graph->out_of_memory |= !source->gatherer;
}

void collective_source_free(struct collective_source *source)
{
    gatherer_destroy(source->gatherer);
    rank_set_free(&source->set);
    doings_free(&source->doings);
    free(source->records);
    free(source->members);
}

void collective_source_add(struct collective_source *source, const struct source_span *span,
                           uint32_t item)
{
    struct graph *graph = source->graph;
    uint32_t at = GRAPH_ADD(graph, source->records, source->record_count, source->record_capacity);
    if (!graph->out_of_memory)
        source->records[at] =
            (struct collective_record){{span->start_ns, span->end_ns}, NO_RANK, item, 0};
}

void collective_source_end_stream(struct collective_source *source, const struct stream *stream,
                                  uint32_t process)
{
    struct graph *graph = source->graph;
    struct rank rank = stream->process.rank;
    struct sink *sink = gatherer_sink(source->gatherer);
    sink->end(sink, stream);
    span_stacks_free(&source->doings.stacks);
    if (rank.is_known) {
        uint32_t at =
            GRAPH_ADD(graph, source->members, source->member_count, source->member_capacity);
        if (!graph->out_of_memory)
            source->members[at] =
                (struct member){rank.number, process, source->ranked_count < source->record_count};
    }
    for (; source->ranked_count < source->record_count; source->ranked_count++)
        source->records[source->ranked_count].rank = rank.is_known ? rank.number : NO_RANK;
}

/* ---- Each rank's own part ---- */

/* A wait gets a job to be held by. Until it is matched, nothing is known of that job's time. */
static void make_exchange(struct graph *graph, struct collective_record *record)
{
    if (graph->items[record->item].flags & ITEM_WAIT) {
        uint32_t at = graph_add_item(graph);
        struct item *wait = &graph->items[record->item];
        graph->items[at] = (struct item){LONG_AGO, wait->end_ns, .name = wait->name,
                                         .worker = wait->worker, .flags = ITEM_STAND_IN};
        wait->holder = record->item = at;
        wait->released_ns = NEVER;
    }
    graph->items[record->item].flags |= ITEM_EXCHANGE | ITEM_OPAQUE;
}

static int compare_records(const void *left, const void *right)
{
    const struct collective_record *a = left, *b = right;
    int order = COMPARE(a->rank, b->rank);
    order = order ? order : COMPARE(a->time.from_ns, b->time.from_ns);
    return order ? order : COMPARE(a->time.to_ns, b->time.to_ns);
}

/* 0 for one that is not in the graph, as torch.profiler's are not. */
static uint32_t take_exchange(struct collective_source *source, struct part part)
{
    const struct collective *own = part_collective(&source->set, part);
    struct collective_record key = {{own->enter_ns, own->exit_ns},
                                    .rank = part_rank(&source->set, part)};
    size_t low = 0, high = source->record_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (compare_records(&source->records[middle], &key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    size_t at = low < source->record_count ? low + source->records[low].taken : low;
    if (at >= source->record_count || compare_records(&source->records[at], &key) != 0)
        return 0;
    source->records[low].taken++;
    return source->records[at].item;
}

/* ---- Meetings ---- */

struct linking {
    struct collective_source *source;
    struct matching matching;
    uint32_t world_size; /* 0 if it is not known */
    uint32_t *exchanges; /* as the matching's parts */
    uint32_t *busiest;   /* the thread of each process with the most spans */
};

/* Somebody who was waited for. */
struct latecomer {
    uint32_t worker; /* 0 if there is nobody */
    uint32_t rank;
    int64_t entered_ns;
};

static const char *members_of(const struct linking *linking, const struct series *series)
{
    return linking->source->set.names.names[series->group].category;
}

static bool is_whole(const struct linking *linking, const struct meeting *meeting)
{
    const struct series *series = &linking->matching.series[meeting->series];
    const struct rank_set *set = linking->matching.set;
    const struct collective *first = part_collective(set, meeting->parts[0]);
    if (collective_is_message(first))
        return meeting->part_count > 1 || series_is_solitary(series);
    /* Ranks that have got out of turn give one number to different collectives. */
    for (size_t i = 1; i < meeting->part_count; i++)
        if (part_collective(set, meeting->parts[i])->kind != first->kind)
            return false;
    const char *members = members_of(linking, series);
    uint64_t size = *members ? members_count(members) : linking->world_size;
    return size ? meeting->part_count >= size : meeting->part_count > 1;
}

/* A thread that has only collectives carries them out for another. */
static struct latecomer latecomer_of(const struct linking *linking, const struct part *part)
{
    const struct collective_source *source = linking->source;
    uint32_t exchange = part ? linking->exchanges[part - linking->matching.parts] : 0;
    if (!exchange)
        return (struct latecomer){0};
    const struct item *item = &source->graph->items[exchange];
    uint32_t busiest = linking->busiest[source->graph->workers[item->worker].process];
    bool is_own = item->flags & ITEM_STAND_IN || doings_count(&source->doings, item->worker);
    return (struct latecomer){is_own || !busiest ? item->worker : busiest,
                              part_rank(&source->set, *part),
                              collective_arrival_ns(part_collective(&source->set, *part))};
}

static int compare_members(const void *left, const void *right)
{
    const struct member *a = left, *b = right;
    return a->rank != b->rank ? COMPARE(a->rank, b->rank) : COMPARE(a->process, b->process);
}

/* A rank's helpers, such as data loaders, have its number too. One that hung before its first
 * collective is known only if it has none of those. The members are sorted. */
static bool speaks_for_rank(const struct collective_source *source, const struct member *member)
{
    bool is_first = member == source->members || member[-1].rank != member->rank;
    bool is_last =
        member + 1 == source->members + source->member_count || member[1].rank != member->rank;
    return member->has_collectives || (is_first && is_last);
}

/* A rank that has a trace, and never came. */
static struct latecomer absentee_of(const struct linking *linking, const struct meeting *meeting)
{
    const struct collective_source *source = linking->source;
    const struct series *series = &linking->matching.series[meeting->series];
    bool is_message = collective_is_message(part_collective(&source->set, meeting->parts[0]));
    for (const struct member *member = source->members;
         member < source->members + source->member_count; member++) {
        int64_t rank = member->rank;
        bool is_due = is_message ? rank == series->sender || rank == series->receiver
                                 : members_include(members_of(linking, series), member->rank);
        if (is_due && speaks_for_rank(source, member) &&
            !meeting_part_of(&source->set, meeting, member->rank))
            return (struct latecomer){linking->busiest[member->process], member->rank, NEVER};
    }
    return (struct latecomer){0};
}

static void hold_up(struct collective_source *source, uint32_t at, const struct collective *own,
                    struct latecomer late)
{
    struct item *exchange = &source->graph->items[at];
    struct window window = {own->enter_ns, MIN(late.entered_ns, exchange->end_ns)};
    if (!late.worker || window.to_ns <= window.from_ns)
        return;
    if (exchange->flags & ITEM_TIMED)
        window.from_ns = MIN(window.from_ns, exchange->submitted_ns);
    uint32_t holder = doings_await(&source->doings, late.worker, late.rank, window);
    exchange = &source->graph->items[at];
    exchange->start_ns = exchange->released_ns = window.to_ns;
    exchange->holder = holder;
    exchange->how = HOW_LATE;
    exchange->child_count = 0;
}

static void link_meeting(struct linking *linking, const struct meeting *meeting)
{
    struct collective_source *source = linking->source;
    const struct rank_set *set = &source->set;
    const struct part *last = meeting->parts, *end = meeting->parts + meeting->part_count;
    bool has_all = is_whole(linking, meeting), is_stuck = false;
    for (const struct part *part = meeting->parts; part < end; part++) {
        is_stuck |= !collective_is_complete(part_collective(set, *part));
        if (collective_arrival_ns(part_collective(set, *part)) >
            collective_arrival_ns(part_collective(set, *last)))
            last = part;
    }
    struct latecomer absentee =
        is_stuck && !has_all ? absentee_of(linking, meeting) : (struct latecomer){0};
    for (const struct part *part = meeting->parts; part < end; part++) {
        const struct collective *own = part_collective(set, *part);
        uint32_t exchange = linking->exchanges[part - linking->matching.parts];
        if (!exchange)
            continue;
        if (has_all)
            source->graph->items[exchange].flags &= ~ITEM_OPAQUE;
        if (own->kind == COLLECTIVE_SEND)
            source->graph->items[exchange].flags |= ITEM_SEND;
        hold_up(source, exchange, own,
                absentee.worker && !collective_is_complete(own)
                    ? absentee
                    : latecomer_of(linking, meeting_awaited_by(set, meeting, last, own)));
    }
}

static bool is_ended_by(const struct item *job, const struct item *wait)
{
    return wait->flags & ITEM_WAIT && job->flags & ITEM_EXCHANGE && job->worker == wait->worker &&
           job->end_ns >= wait->start_ns;
}

/* The gatherer has not looked for idle time, but the graph knows which wait ended each job. */
static void find_exchanges(struct linking *linking)
{
    struct collective_source *source = linking->source;
    struct graph *graph = source->graph;
    uint32_t *enders = calloc(graph->item_count, sizeof *enders);
    graph->out_of_memory |= !enders;
    for (size_t i = 1; enders && i < graph->edge_count; i++)
        if (is_ended_by(&graph->items[graph->edges[i].after], &graph->items[graph->edges[i].item]))
            enders[graph->edges[i].after] = graph->edges[i].item;
    for (size_t i = 0; enders && i < linking->matching.part_count; i++) {
        struct part part = linking->matching.parts[i];
        struct collective *own = &source->set.processes[part.process].collectives[part.collective];
        uint32_t ender = enders[linking->exchanges[i] = take_exchange(source, part)];
        if (ender)
            own->idle.from_ns = MIN(graph->items[ender].start_ns, own->exit_ns);
    }
    free(enders);
}

static void link_meetings(struct linking *linking)
{
    struct collective_source *source = linking->source;
    find_exchanges(linking);
    find_absences(&linking->matching, &source->set);
    for (size_t i = 0; i < source->set.process_count; i++)
        linking->world_size = MAX(linking->world_size, source->set.processes[i].rank.world_size);
    for (uint32_t i = 1; i < source->graph->worker_count; i++) {
        uint32_t *busiest = &linking->busiest[source->graph->workers[i].process];
        if (doings_count(&source->doings, i) > doings_count(&source->doings, *busiest))
            *busiest = i;
    }
    for (size_t i = 0; i < linking->matching.meeting_count && !source->graph->out_of_memory; i++)
        link_meeting(linking, &linking->matching.meetings[i]);
}

/* ---- Waits for several ---- */

/* In a hang, a send may well be complete though its receiver never came. */
static bool was_met_later(const struct item *job, const struct item *other)
{
    if (job->how != HOW_LATE || other->how != HOW_LATE)
        return job->how == HOW_LATE;
    if (job->start_ns != other->start_ns)
        return job->start_ns > other->start_ns;
    return other->flags & ITEM_SEND && !(job->flags & ITEM_SEND);
}

/* MPI_Waitall ends its jobs as it returns, so the order of their ends says nothing. It was held by
 * the one whose other side came last, or by any whose other side is not known. */
static void choose_among_exchanges(struct graph *graph)
{
    for (const struct edge *edge = graph->edges + 1; edge < graph->edges + graph->edge_count;
         edge++) {
        struct item *wait = &graph->items[edge->item];
        const struct item *job = &graph->items[edge->after], *held = &graph->items[wait->holder];
        if (!is_ended_by(job, wait) || !is_ended_by(held, wait))
            continue;
        if (was_met_later(job, held))
            wait->holder = edge->after;
        graph->items[wait->holder].flags |= (job->flags | held->flags) & ITEM_OPAQUE;
    }
}

void collective_source_link(struct collective_source *source, size_t max_items)
{
    struct graph *graph = source->graph;
    if (!source->record_count || graph->out_of_memory)
        return;
    qsort(source->records, source->record_count, sizeof *source->records, compare_records);
    if (source->member_count)
        qsort(source->members, source->member_count, sizeof *source->members, compare_members);
    for (size_t i = 0; i < source->record_count; i++)
        make_exchange(graph, &source->records[i]);
    struct linking linking = {.source = source};
    struct error error;
    bool ok =
        gatherer_finish(source->gatherer, &error) && matching_make(&linking.matching, &source->set);
    linking.exchanges = calloc(linking.matching.part_count + 1, sizeof *linking.exchanges);
    linking.busiest = calloc(graph->process_count, sizeof *linking.busiest);
    if (ok && linking.exchanges && linking.busiest)
        link_meetings(&linking);
    else
        graph->out_of_memory = true;
    matching_free(&linking.matching);
    free(linking.exchanges);
    free(linking.busiest);
    if (graph->out_of_memory)
        return;
    choose_among_exchanges(graph);
    doings_finish(&source->doings, max_items);
}
