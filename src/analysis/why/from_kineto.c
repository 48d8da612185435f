/* torch.profiler's GPU traces, as items and edges. A runtime call on the host shares its
 * correlation number with the work that it queued, or with a record of what it synchronised with.
 * The numbers rise with the calls, so they also say what had been queued when an event was. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "analysis/why/source.h"

enum { MAX_NAMESAKES = 64 }; /* calls with one number, of which the likeliest is chosen */

enum record_kind { RECORD_CALL, RECORD_WORK, RECORD_SYNC, RECORD_NONE };

struct kineto_record {
    enum record_kind kind;
    struct kineto_origin origin;
    uint32_t name;
    uint32_t worker;
    uint32_t caller;
    bool is_matched; /* a call's */
    int64_t correlation;
    int64_t start_ns;
    int64_t end_ns;
    uint32_t device; /* a label */
    int64_t stream;
    int64_t
        event_stream; /* where, and by which call, the event was recorded: negative if unknown */
    int64_t event_correlation;
    uint32_t call; /* of the other kinds, once they are matched */
    uint32_t item;
};

/* Work in the order of its queuing. */
struct launch {
    uint32_t process;
    uint32_t item;
    uint32_t device; /* a label */
    int64_t stream;
    int64_t correlation;
};

struct translation {
    struct graph *graph;
    struct kineto_record *records;
    size_t count;
    struct launch *launches;
    size_t launch_count;
};

/* ---- Reading ---- */

static enum record_kind kind_of(const char *category)
{
    static const struct {
        const char *category;
        enum record_kind kind;
    } known[] = {{"cuda_runtime", RECORD_CALL}, {"cuda_driver", RECORD_CALL},
                 {"kernel", RECORD_WORK},       {"gpu_memcpy", RECORD_WORK},
                 {"gpu_memset", RECORD_WORK},   {"cuda_sync", RECORD_SYNC},
                 {"Runtime", RECORD_CALL},      {"Kernel", RECORD_WORK},
                 {"Memcpy", RECORD_WORK},       {"Memset", RECORD_WORK}};
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (strcmp(category, known[i].category) == 0)
            return known[i].kind;
    return RECORD_NONE;
}

/* The reader makes a name's device of the argument, except in the categories of old versions. */
static uint32_t device_of(struct graph *graph, const struct source_span *span)
{
    int64_t number;
    char text[32];
    if (span->device || !span_integer(span, KEY_DEVICE, &number))
        return span->device;
    snprintf(text, sizeof text, "gpu/%" PRId64, number);
    return graph_label(graph, text_of(text));
}

void kineto_source_add(struct kineto_source *source, struct pending *uncredited,
                       struct kineto_origin origin, const struct source_span *span)
{
    struct graph *graph = source->graph;
    struct kineto_record record = {.kind = RECORD_NONE,
                                   .origin = origin,
                                   .name = span->name,
                                   .worker = span->worker,
                                   .start_ns = span->start_ns,
                                   .end_ns = span->end_ns,
                                   .event_stream = -1,
                                   .event_correlation = -1};
    if (span_integer(span, KEY_CORRELATION, &record.correlation))
        record.kind = kind_of(span->text->category);
    if (record.kind == RECORD_NONE) {
        for (size_t i = 0, count = pending_take(uncredited, span); i < count; i++)
            source->records[uncredited->entries[uncredited->count + i].value].caller = span->name;
        return;
    }
    record.device = device_of(graph, span);
    span_integer(span, KEY_STREAM, &record.stream);
    span_integer(span, KEY_WAIT_ON_STREAM, &record.event_stream);
    span_integer(span, KEY_WAIT_ON_RECORD, &record.event_correlation);
    uint32_t at = GRAPH_ADD(graph, source->records, source->record_count, source->record_capacity);
    if (graph->out_of_memory)
        return;
    source->records[at] = record;
    if (record.kind == RECORD_CALL)
        pending_push(graph, uncredited, span->order, at);
    else
        graph->workers[span->worker].is_device = true;
}

/* ---- Matching records with calls ---- */

static int compare_numbers(const struct kineto_record *a, const struct kineto_record *b)
{
    int order = COMPARE(a->origin.rank, b->origin.rank);
    return order ? order : COMPARE(a->correlation, b->correlation);
}

static int compare_records(const void *left, const void *right)
{
    const struct kineto_record *a = left, *b = right;
    int order = compare_numbers(a, b);
    order = order ? order : COMPARE(a->kind, b->kind);
    order = order ? order : COMPARE(a->start_ns, b->start_ns);
    return order ? order : COMPARE(a->worker, b->worker);
}

static bool is_likelier(const struct kineto_record *call, const struct kineto_record *than,
                        const struct kineto_record *record)
{
    bool is_beside = call->origin.file == record->origin.file;
    if (is_beside != (than->origin.file == record->origin.file))
        return is_beside;
    return imaxabs(call->start_ns - record->start_ns) < imaxabs(than->start_ns - record->start_ns);
}

/* A record's `call` is one more than the call's place. */
static void match(struct kineto_record *records, size_t count)
{
    qsort(records, count, sizeof *records, compare_records);
    for (size_t i = 0, first = 0; i < count; i++) {
        struct kineto_record *record = &records[i];
        first = compare_numbers(&records[first], record) ? i : first;
        if (record->kind == RECORD_CALL)
            continue;
        for (size_t at = first; at < first + MAX_NAMESAKES && records[at].kind == RECORD_CALL; at++)
            if (!record->call || is_likelier(&records[at], &records[record->call - 1], record))
                record->call = (uint32_t)at + 1;
        if (record->call)
            records[record->call - 1].is_matched = true;
    }
}

static struct kineto_record *call_of(const struct translation *trace,
                                     const struct kineto_record *record)
{
    return record->call ? &trace->records[record->call - 1] : NULL;
}

static uint32_t process_of(const struct translation *trace, const struct kineto_record *record)
{
    return trace->graph->workers[record->worker].process;
}

static bool is_called(const struct translation *trace, const struct kineto_record *record,
                      const char *part)
{
    return strstr(graph_text(trace->graph, record->name), part);
}

/* ---- Jobs ---- */

static uint32_t stream_label(struct graph *graph, uint32_t device, int64_t stream)
{
    char text[128];
    snprintf(text, sizeof text, "%.64s stream %" PRId64, graph_text(graph, device), stream);
    return graph_label(graph, text_of(text));
}

/* Work that was launched before the profile began has no call, and is taken to be of the process
 * whose calls have the nearest numbers. */
static void add_job(struct translation *trace, struct kineto_record *work,
                    const struct kineto_record *neighbour)
{
    struct graph *graph = trace->graph;
    const struct kineto_record *call = call_of(trace, work);
    uint32_t at = graph_add_item(graph);
    uint32_t process = process_of(trace, call ? call : neighbour);
    graph->items[at] = (struct item){.flags = ITEM_RAN | (call ? ITEM_SUBMITTED | ITEM_TIMED : 0),
                                     .start_ns = work->start_ns,
                                     .end_ns = work->end_ns,
                                     .submitted_ns = call ? call->start_ns : 0,
                                     .name = work->name,
                                     .worker = work->worker,
                                     .process = process,
                                     .queue = stream_label(graph, work->device, work->stream),
                                     .device = work->device,
                                     .caller = call ? call->caller : 0};
    work->item = at;
    trace->launches[trace->launch_count++] =
        (struct launch){process, at, work->device, work->stream, work->correlation};
}

static int compare_streams(const struct launch *a, const struct launch *b)
{
    int order = COMPARE(a->process, b->process);
    order = order ? order : COMPARE(a->device, b->device);
    return order ? order : COMPARE(a->stream, b->stream);
}

static int compare_launches(const void *left, const void *right)
{
    const struct launch *a = left, *b = right;
    int order = compare_streams(a, b);
    order = order ? order : COMPARE(a->correlation, b->correlation);
    return order ? order : COMPARE(a->item, b->item);
}

static void add_jobs(struct translation *trace)
{
    const struct kineto_record *end = trace->records + trace->count, *next_call = trace->records;
    for (struct kineto_record *record = trace->records; record < end; record++) {
        while (next_call < end && (next_call < record || next_call->kind != RECORD_CALL))
            next_call++;
        bool is_near = next_call < end && next_call->origin.rank == record->origin.rank;
        if (record->kind == RECORD_WORK)
            add_job(trace, record, is_near ? next_call : record);
    }
    qsort(trace->launches, trace->launch_count, sizeof *trace->launches, compare_launches);
}

/* The job that was queued on a stream just before a call, or just after it. 0 if there is none. */
static uint32_t job_beside(const struct translation *trace, struct launch call, bool is_after)
{
    size_t low = 0, high = trace->launch_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (compare_launches(&trace->launches[middle], &call) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    size_t at = is_after ? low : low - 1;
    return at < trace->launch_count && compare_streams(&trace->launches[at], &call) == 0
               ? trace->launches[at].item
               : 0;
}

/* ---- Waits, and edges between streams ---- */

static uint32_t wait_of(struct translation *trace, struct kineto_record *call)
{
    if (!call->item) {
        call->item = graph_add_item(trace->graph);
        trace->graph->items[call->item] = (struct item){.flags = ITEM_WAIT,
                                                        .start_ns = call->start_ns,
                                                        .end_ns = call->end_ns,
                                                        .name = call->name,
                                                        .worker = call->worker,
                                                        .process = process_of(trace, call)};
    }
    return call->item;
}

/* An "asynchronous" copy blocks if the host's memory is pageable. A small one to the device
 * returns once it is staged, though, so what was ahead of it did not hold the call up. */
static void add_copy(struct translation *trace, const struct kineto_record *copy,
                     struct kineto_record *call)
{
    if (!is_called(trace, call, "Memcpy") || is_called(trace, copy, "DtoD") ||
        is_called(trace, copy, "PtoP") ||
        (is_called(trace, call, "Async") && !is_called(trace, copy, "Pageable")))
        return;
    uint32_t wait = wait_of(trace, call);
    if (copy->start_ns < call->end_ns || !is_called(trace, copy, "HtoD"))
        graph_add_edge(trace->graph, wait, copy->item);
}

static void follow_event(struct translation *trace, const struct kineto_record *sync,
                         uint32_t process, uint32_t item)
{
    struct launch event = {process, 0, sync->device, sync->event_stream, sync->event_correlation};
    uint32_t before = job_beside(trace, event, false);
    if (item && (sync->event_stream < 0 || sync->event_correlation < 0))
        trace->graph->items[item].doubt = DOUBT_UNKNOWN_JOB;
    else if (item && before)
        graph_add_edge(trace->graph, item, before);
}

static void add_sync(struct translation *trace, const struct kineto_record *sync,
                     struct kineto_record *call)
{
    struct graph *graph = trace->graph;
    uint32_t process = process_of(trace, call);
    if (is_called(trace, sync, "Stream Wait Event")) {
        struct launch place = {process, 0, sync->device, sync->stream, sync->correlation};
        follow_event(trace, sync, process, job_beside(trace, place, true));
    } else if (!is_called(trace, call, "Synchronize")) {
        return; /* a query has a record too */
    } else if (is_called(trace, sync, "Event Sync")) {
        follow_event(trace, sync, process, wait_of(trace, call));
    } else if (is_called(trace, sync, "Stream Sync")) {
        graph_await_group(graph, wait_of(trace, call), GROUP_QUEUE,
                          stream_label(graph, sync->device, sync->stream));
    } else {
        graph_await_group(graph, wait_of(trace, call), GROUP_DEVICE, sync->device);
    }
}

/* ---- Calls with no record, which is all of them unless the profiler was asked for these ---- */

struct habit {
    uint32_t device; /* labels: where a process queued its latest work, and all of it */
    uint32_t only_queue;
    bool has_work;
    bool has_sync_records;
    bool awaits_event;
};

static void learn_habits(const struct translation *trace, struct habit *habits)
{
    for (size_t i = 0; i < trace->count; i++) {
        const struct kineto_record *record = &trace->records[i], *call = call_of(trace, record);
        const struct item *job = &trace->graph->items[record->item];
        if (record->kind == RECORD_SYNC && call)
            habits[process_of(trace, call)].has_sync_records = true;
        if (record->kind != RECORD_WORK)
            continue;
        struct habit *habit = &habits[job->process];
        habit->only_queue = !habit->has_work || habit->only_queue == job->queue ? job->queue : 0;
        habit->device = habit->has_work ? habit->device : job->device;
        habit->has_work = true;
    }
}

static void add_bare_call(struct translation *trace, struct kineto_record *call,
                          struct habit *habit)
{
    struct graph *graph = trace->graph;
    if (is_called(trace, call, "StreamWaitEvent"))
        habit->awaits_event = !habit->has_sync_records && !habit->only_queue;
    if (!habit->has_work || !is_called(trace, call, "Synchronize"))
        return;
    uint32_t wait = wait_of(trace, call);
    if (is_called(trace, call, "DeviceSynchronize") || is_called(trace, call, "CtxSynchronize"))
        graph_await_group(graph, wait, GROUP_DEVICE, habit->device);
    else if (is_called(trace, call, "StreamSynchronize") && habit->only_queue)
        graph_await_group(graph, wait, GROUP_QUEUE, habit->only_queue);
    else
        graph->items[wait].doubt = DOUBT_NO_SYNC_RECORD;
}

static void add_waits(struct translation *trace, struct habit *habits)
{
    learn_habits(trace, habits);
    for (size_t i = 0; i < trace->count; i++) {
        struct kineto_record *record = &trace->records[i], *call = call_of(trace, record);
        if (record->kind == RECORD_CALL && !record->is_matched) {
            add_bare_call(trace, record, &habits[process_of(trace, record)]);
        } else if (record->kind == RECORD_SYNC && call) {
            add_sync(trace, record, call);
        } else if (call) {
            struct item *job = &trace->graph->items[record->item];
            struct habit *habit = &habits[job->process];
            job->doubt = habit->awaits_event ? DOUBT_NO_SYNC_RECORD : job->doubt;
            habit->awaits_event = false;
            habit->device = job->device;
            add_copy(trace, record, call);
        }
    }
}

void kineto_source_finish(struct kineto_source *source)
{
    struct graph *graph = source->graph;
    if (!source->record_count)
        return;
    struct translation trace = {graph, source->records, source->record_count,
                                calloc(source->record_count, sizeof *trace.launches), 0};
    struct habit *habits = calloc(graph->process_count, sizeof *habits);
    if (trace.launches && habits) {
        match(trace.records, trace.count);
        add_jobs(&trace);
        add_waits(&trace, habits);
    } else {
        graph->out_of_memory = true;
    }
    free(trace.launches);
    free(habits);
}

void kineto_source_free(struct kineto_source *source)
{
    free(source->records);
    *source = (struct kineto_source){.graph = source->graph};
}
