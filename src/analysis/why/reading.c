#include "analysis/why/reading.h"

#include <stdlib.h>

#include "analysis/saturate.h"
#include "base/array.h"
#include "base/text.h"
#include "event/stream.h"

/* What a name of the stream means here, worked out once. */
struct known_name {
    bool is_known;
    bool is_runtime_call;
    bool is_frame;
    uint8_t key; /* SOURCE_KEYS if it is none */
    uint32_t name;
    uint32_t device;
};

struct known_track {
    uint64_t uid;
    uint32_t worker;
    struct job_track jobs;
    struct pending calls;
};

static uint8_t key_of(const char *name)
{
    static const char *const more[SOURCE_KEYS - JOB_KEYS] = {
        "correlation", "device", "stream", "wait_on_stream", "wait_on_cuda_event_record_corr_id",
        "collective"};
    uint8_t key = 0;
    while (key < SOURCE_KEYS &&
           strcmp(name, key < JOB_KEYS ? job_keys[key] : more[key - JOB_KEYS]) != 0)
        key++;
    return key;
}

static bool is_runtime(const struct name *name)
{
    static const char loader[] = "enumerate(DataLoader)#";
    static const char *const runtimes[] = {"cuda_runtime", "cuda_driver", "cuda", "opencl"};
    for (size_t i = 0; i < COUNT_OF(runtimes); i++)
        if (strcasecmp(name->category, runtimes[i]) == 0)
            return true;
    return text_has_prefix(name->name, loader);
}

static const struct known_name *know_name(struct reading *reading, const struct stream *stream,
                                          uint32_t number)
{
    struct known_name *known = &reading->names[number];
    if (LIKELY(known->is_known))
        return known;
    const struct name *name = &stream->names->names[number];
    enum name_role role = name_role(name);
    /* Threads say better where work on the processor ran. */
    bool is_on_host = text_has_prefix(name->device, "cpu");
    *known = (struct known_name){
        .is_known = true,
        .is_runtime_call = is_runtime(name),
        .is_frame = role == ROLE_FRAME || role == ROLE_OPTIMIZER_STEP,
        .key = key_of(name->name),
        .name = graph_name(reading->graph, text_of(name->category), text_of(name->name)),
        .device = is_on_host ? 0 : graph_label(reading->graph, text_of(name->device))};
    return known;
}

static bool enter_stream(struct reading *reading, const struct stream *stream)
{
    struct graph *graph = reading->graph;
    if (!reading->process) {
        const struct process *process = &stream->process;
        struct rank rank = process->rank;
        reading->process =
            GRAPH_ADD(graph, graph->processes, graph->process_count, graph->process_capacity);
        reading->origin = (struct kineto_origin){
            (uint32_t)hash_text(rank.is_known ? rank.number + 1ULL : 0, text_of(process->host)),
            (uint32_t)stream->names->uid};
        reading->is_cut |= stream->cut_ns != 0;
        if (stream->cut_ns)
            reading->until_ns = MIN(reading->until_ns, stream->cut_ns);
    }
    if (reading->names_uid != stream->names->uid && reading->names)
        memset(reading->names, 0, reading->name_capacity * sizeof *reading->names);
    reading->names_uid = stream->names->uid;
    graph->out_of_memory |=
        !ARRAY_RESERVE(reading->names, reading->name_capacity, stream->names->count) ||
        !ARRAY_RESERVE(reading->tracks, reading->track_capacity, stream->track_count + 1);
    return !graph->out_of_memory;
}

static void forget_track(struct known_track *known)
{
    job_track_free(&known->jobs);
    free(known->calls.entries);
    *known = (struct known_track){0};
}

/* NULL if there is no memory. */
static struct known_track *know_track(struct reading *reading, const struct track *track)
{
    struct graph *graph = reading->graph;
    if (!ARRAY_RESERVE(reading->tracks, reading->track_capacity, track->slot + 1)) {
        graph->out_of_memory = true;
        return NULL;
    }
    struct known_track *known = &reading->tracks[track->slot];
    if (!known->worker || known->uid != track->uid) {
        forget_track(known);
        known->uid = track->uid;
        known->worker =
            GRAPH_ADD(graph, graph->workers, graph->worker_count, graph->worker_capacity);
        graph->workers[known->worker] =
            (struct worker){.process = reading->process,
                            .track_id = track->id,
                            .tid = track->tid,
                            .is_device = track->id >= TRACK_FIRST_REPORTED_ID};
    }
    struct worker *worker = &graph->workers[known->worker];
    if (track->name && strcmp(graph_text(graph, worker->label), track->name) != 0)
        worker->label = graph_label(graph, text_of(track->name));
    return known;
}

/* Tracks and processes may come one after another, so the bound is a moment, and may move more
 * than once. It always spares the earliest jobs that were met, to half of those allowed. */
static void keep_within_bound(struct reading *reading, int64_t now_ns)
{
    uint64_t max_jobs = reading->options.max_jobs;
    size_t count = reading->graph->item_count + reading->kineto.record_count / 2;
    int64_t *earliest = reading->earliest_ns;
    if (!max_jobs || count <= reading->next_sample)
        return;
    reading->next_sample = count + max_jobs / BOUND_SAMPLES / 2;
    size_t at = MIN(reading->sample_count, BOUND_SAMPLES);
    reading->sample_count++;
    for (; at && earliest[at - 1] > now_ns; at--)
        earliest[at] = earliest[at - 1];
    earliest[at] = now_ns;
    if (count <= reading->next_bound)
        return;
    int64_t spared_ns = earliest[MIN(reading->sample_count, BOUND_SAMPLES) - 1];
    reading->until_ns = MIN(reading->until_ns, MAX(now_ns, spared_ns));
    reading->next_bound = count + max_jobs;
}

static void add_span(struct reading *reading, const struct stream *stream,
                     struct known_track *track, uint32_t name, const struct args *args,
                     struct source_span *span)
{
    struct graph *graph = reading->graph;
    const struct known_name *known = know_name(reading, stream, name);
    span->text = &stream->names->names[name];
    span->name = known->name;
    span->device = known->device;
    span->worker = track->worker;
    span->is_runtime_call = known->is_runtime_call;
    for (uint32_t i = 0; args && i < args->count; i++) {
        uint8_t key = know_name(reading, stream, args->items[i].key)->key;
        if (key < SOURCE_KEYS)
            span->args[key] = &args->items[i];
    }
    if (!job_source_add(&reading->jobs, &track->jobs, span))
        kineto_source_add(&reading->kineto, &track->calls, reading->origin, span);
    else if (span->args[KEY_COLLECTIVE] && strcmp(span->text->category, CATEGORY_JOB) != 0)
        collective_source_add(&reading->collectives, span, reading->jobs.last_item);
    if (known->is_frame) {
        uint32_t at =
            GRAPH_ADD(graph, reading->frames, reading->frame_count, reading->frame_capacity);
        if (!graph->out_of_memory)
            reading->frames[at] = (struct frame_span){{span->start_ns, span->end_ns}, span->worker};
    }
    keep_within_bound(reading, span->end_ns);
}

static void add_gap(struct reading *reading, const struct event *event)
{
    struct graph *graph = reading->graph;
    uint32_t at = GRAPH_ADD(graph, graph->gaps, graph->gap_count, graph->gap_capacity);
    graph->gaps[at] = (struct window){event->gap.start_ns, event->time_ns};
    saturating_add(&reading->dropped, saturated(event->gap.dropped));
}

static void follow_rank(struct reading *reading, const struct stream *stream,
                        const struct track *track, const struct event *events, size_t count)
{
    struct sink *gatherer = gatherer_sink(reading->collectives.gatherer);
    gatherer->write(gatherer, stream, track, events, count);
    if (!rank_has_company(stream->process.rank))
        return;
    for (const struct event *event = events; event < events + count; event++)
        if (event->kind == EVENT_BEGIN || event->kind == EVENT_SPAN || event->kind == EVENT_ABANDON)
            doings_follow(&reading->collectives.doings, stream, track,
                          reading->tracks[track->slot].worker, event,
                          event->kind == EVENT_BEGIN ? know_name(reading, stream, event->name)->name
                                                     : 0);
}

static void write_events(struct sink *sink, const struct stream *stream, const struct track *track,
                         const struct event *events, size_t count)
{
    struct reading *reading = CONTAINER_OF(sink, struct reading, sink);
    struct known_track *known = enter_stream(reading, stream) ? know_track(reading, track) : NULL;
    if (!known)
        return;
    follow_rank(reading, stream, track, events, count);
    if (!reading->options.max_jobs)
        reading->steps.sink.write(&reading->steps.sink, stream, track, events, count);
    for (const struct event *event = events; event < events + count; event++) {
        if (event->kind == EVENT_GAP)
            add_gap(reading, event);
        if (event->kind != EVENT_SPAN || event->span.start_ns > reading->until_ns)
            continue;
        struct source_span span = {.order =
                                       event->flags & SPAN_REPORTED ? UINT64_MAX : event->span.id,
                                   .start_ns = event->span.start_ns,
                                   .end_ns = event->time_ns,
                                   .nests = !(event->flags & SPAN_DETACHED)};
        add_span(reading, stream, known, event->name, event->span.args, &span);
    }
}

static void add_open_spans(struct reading *reading, const struct stream *stream,
                           const struct track *track)
{
    struct known_track *known = know_track(reading, track);
    if (known)
        doings_end_track(&reading->collectives.doings, stream, track, known->worker);
    /* Where the reader stopped early, a span outlasts the bound, and may well end later. */
    int64_t end_ns = stream->cut_ns ? MAX(stream->to_ns, stream->cut_ns + 1) : stream->to_ns;
    for (size_t i = track->open_count; known && i--;) {
        const struct open_span *open = &track->open[i];
        struct source_span span = {.order = open->id,
                                   .start_ns = open->start_ns,
                                   .end_ns = MAX(end_ns, open->start_ns),
                                   .nests = open->state == OPEN_NESTED,
                                   .is_unfinished = !stream->cut_ns};
        if (open->state != OPEN_ENDED && open->start_ns <= reading->until_ns)
            add_span(reading, stream, known, open->name, open->args, &span);
    }
}

static void end_stream(struct sink *sink, const struct stream *stream)
{
    struct reading *reading = CONTAINER_OF(sink, struct reading, sink);
    struct graph *graph = reading->graph;
    const struct why_filter *filter = &reading->options.filter;
    if (!enter_stream(reading, stream))
        return;
    for (size_t i = 0; i < stream->track_count; i++)
        if (stream->tracks[i])
            add_open_spans(reading, stream, stream->tracks[i]);
    for (size_t i = 0; i < reading->track_capacity; i++)
        forget_track(&reading->tracks[i]);
    collective_source_end_stream(&reading->collectives, stream, reading->process);
    reading->steps.sink.end(&reading->steps.sink, stream);
    graph->processes[reading->process] = (struct graph_process){
        stream->process.pid, graph_label(graph, text_of(stream->process.name)),
        filter->window_of ? filter->window_of(filter->context, stream)
                          : (struct window){0, INT64_MAX},
        stream->process.rank};
    if (stream->from_ns <= stream->to_ns) {
        graph->interval.from_ns =
            MIN(graph->interval.from_ns, MAX(stream->from_ns, stream->kept_from_ns));
        graph->interval.to_ns = MAX(graph->interval.to_ns, stream->to_ns);
    }
    reading->damaged |= stream->damaged;
    reading->process = 0;
}

void reading_init(struct reading *reading, struct graph *graph, struct why_options options)
{
    *reading = (struct reading){.sink = {.write = write_events, .end = end_stream},
                                .graph = graph,
                                .options = options,
                                .jobs = {.graph = graph},
                                .kineto = {.graph = graph},
                                .next_bound = options.max_jobs,
                                .until_ns = NEVER};
    steps_init(&reading->steps);
    collective_source_init(&reading->collectives, graph);
}

/* Near a cut, a job with no run has most likely only been reported later, so the bound comes before
 * it. One in the first half of the time more likely was cancelled, and must not cost it all. */
static void exclude_unreported_jobs(struct reading *reading)
{
    const struct graph *graph = reading->graph;
    const struct item *end = graph->items + graph->item_count;
    int64_t first_ns = reading->until_ns;
    for (const struct item *job = graph->items + 1; job < end; job++)
        if (job->flags & ITEM_SUBMITTED)
            first_ns = MIN(first_ns, job->submitted_ns);
    int64_t middle_ns = first_ns + (reading->until_ns - first_ns) / 2;
    for (const struct item *job = graph->items + 1; job < end; job++)
        if (job->flags & ITEM_SUBMITTED && !(job->flags & ITEM_RAN) &&
            job->submitted_ns > middle_ns)
            reading->until_ns = MIN(reading->until_ns, job->submitted_ns);
}

void reading_finish(struct reading *reading)
{
    struct graph *graph = reading->graph;
    if (reading->is_cut)
        exclude_unreported_jobs(reading);
    graph->out_of_memory |= reading->steps.out_of_memory;
    graph->interval.to_ns = MIN(graph->interval.to_ns, reading->until_ns);
    graph->interval.from_ns = MIN(graph->interval.from_ns, graph->interval.to_ns);
    if (!graph->out_of_memory) {
        job_source_finish(&reading->jobs);
        kineto_source_finish(&reading->kineto);
    }
    job_source_free(&reading->jobs);
    kineto_source_free(&reading->kineto);
}

void reading_free(struct reading *reading)
{
    for (size_t i = 0; i < reading->track_capacity; i++)
        forget_track(&reading->tracks[i]);
    job_source_free(&reading->jobs);
    kineto_source_free(&reading->kineto);
    collective_source_free(&reading->collectives);
    steps_free(&reading->steps);
    free(reading->frames);
    free(reading->names);
    free(reading->tracks);
}
