#include "analysis/why/path.h"

#include <inttypes.h>
#include <stdlib.h>

#include "analysis/saturate.h"
#include "analysis/why/tally.h"
#include "event/stream.h"

static struct window overlap(struct window window, int64_t from_ns, int64_t to_ns)
{
    return (struct window){MAX(window.from_ns, from_ns), MIN(window.to_ns, to_ns)};
}

static int64_t length_of(struct window window)
{
    return window.to_ns > window.from_ns ? window.to_ns - window.from_ns : 0;
}

/* ---- Choosing ---- */

/* By worker, or NULL. */
static int64_t *time_blocked(struct graph *graph, struct window window)
{
    int64_t *blocked = calloc(graph->worker_count, sizeof *blocked);
    graph->out_of_memory |= !blocked;
    for (const struct item *item = graph->items + 1;
         blocked && item < graph->items + graph->item_count; item++)
        if (item->flags & ITEM_WAIT && !item->parent)
            saturating_add(&blocked[item->worker],
                           length_of(overlap(window, item->start_ns, item->end_ns)));
    return blocked;
}

/* The thread that was blocked longest, unless `favourite` was at all. A `process` of 0 is any. */
static uint32_t choose_worker(struct graph *graph, struct window window, uint32_t process,
                              uint32_t favourite)
{
    int64_t *blocked = time_blocked(graph, window);
    uint32_t best = favourite;
    for (uint32_t i = 1; blocked && !blocked[favourite] && i < graph->worker_count; i++)
        if ((!process || graph->workers[i].process == process) && blocked[i] > blocked[best])
            best = i;
    free(blocked);
    return best;
}

static bool is_within(const struct step *step, struct window window)
{
    return step->start_ns >= window.from_ns && step->end_ns <= window.to_ns;
}

static int compare_lengths(const void *left, const void *right)
{
    const struct step *a = left, *b = right;
    int order = COMPARE(a->end_ns - a->start_ns, b->end_ns - b->start_ns);
    return order ? order : COMPARE(a->number, b->number);
}

/* The numbered step of a process, or the one of median length among those that are selected. */
static bool choose_step(struct path *path, const struct steps *steps, size_t process,
                        int64_t number, struct step *chosen)
{
    const struct stepping_process *owner = &steps->processes[process];
    struct step *candidates = calloc(owner->count + 1, sizeof *candidates);
    size_t count = 0;
    path->graph->out_of_memory |= !candidates;
    for (size_t i = 0; candidates && i < owner->count; i++) {
        const struct step *step = &steps->items[owner->first + i];
        if (number == WHY_TYPICAL_STEP ? is_within(step, path->graph->processes[process + 1].window)
                                       : step->number == number)
            candidates[count++] = *step;
    }
    if (count) {
        qsort(candidates, count, sizeof *candidates, compare_lengths);
        *chosen = candidates[count / 2];
        path->result.step_name = owner->name;
        path->result.step_number = chosen->number;
        path->result.step_count = (int64_t)owner->count;
        path->result.is_typical = number == WHY_TYPICAL_STEP;
    }
    free(candidates);
    return count;
}

static uint32_t worker_of_step(const struct reading *reading, const struct step *step)
{
    for (size_t i = 0; i < reading->frame_count; i++) {
        const struct frame_span *frame = &reading->frames[i];
        if (frame->window.from_ns == step->start_ns && frame->window.to_ns == step->end_ns &&
            reading->graph->workers[frame->worker].process == step->process + 1)
            return frame->worker;
    }
    return 0;
}

/* ---- The second reading ---- */

static void add_span(struct path *path, const struct stream *stream, uint32_t number,
                     struct window whole)
{
    struct graph *graph = path->graph;
    struct window step = path->result.window, window = overlap(step, whole.from_ns, whole.to_ns);
    const struct name *name = &stream->names->names[number];
    if (!length_of(window) || strcmp(name->category, CATEGORY_JOB) == 0)
        return;
    uint32_t known = graph_name(graph, text_of(name->category), text_of(name->name));
    /* One that holds nearly all of it would hide the rest. */
    if (length_of(window) > length_of(step) - length_of(step) / 10 - 1) {
        path->wrapper_count = MIN(path->wrapper_count + 1, PATH_MAX_WRAPPERS);
        path->wrappers[path->wrapper_count - 1] = (struct own_span){window, known};
        return;
    }
    while (path->span_count && path->spans[path->span_count - 1].window.from_ns >= window.from_ns)
        path->span_count--;
    uint32_t at = GRAPH_ADD(graph, path->spans, path->span_count, path->span_capacity);
    if (!graph->out_of_memory)
        path->spans[at] = (struct own_span){window, known};
}

static bool is_chosen(const struct path *path, const struct stream *stream,
                      const struct track *track)
{
    const struct worker *worker = &path->graph->workers[path->worker];
    return worker->process == path->streams_ended + 1 && track->id == worker->track_id &&
           stream->process.pid == path->result.pid;
}

static void write_events(struct sink *sink, const struct stream *stream, const struct track *track,
                         const struct event *events, size_t count)
{
    struct path *path = CONTAINER_OF(sink, struct path, sink);
    for (size_t i = 0; i < count && is_chosen(path, stream, track); i++)
        if (events[i].kind == EVENT_SPAN && !(events[i].flags & SPAN_DETACHED))
            add_span(path, stream, events[i].name,
                     (struct window){events[i].span.start_ns, events[i].time_ns});
}

static void end_stream(struct sink *sink, const struct stream *stream)
{
    struct path *path = CONTAINER_OF(sink, struct path, sink);
    for (size_t slot = 0; slot < stream->track_count; slot++) {
        const struct track *track = stream->tracks[slot];
        for (size_t i = track && is_chosen(path, stream, track) ? track->open_count : 0; i--;)
            if (track->open[i].state == OPEN_NESTED)
                add_span(path, stream, track->open[i].name,
                         (struct window){track->open[i].start_ns, stream->to_ns});
    }
    path->streams_ended++;
}

bool path_init(struct path *path, const struct reading *reading, int64_t step_number,
               struct error *error)
{
    struct graph *graph = reading->graph;
    const struct steps *steps = &reading->steps;
    *path = (struct path){.sink = {write_events, end_stream, .ignores_args = true}, .graph = graph};
    struct why_path *result = &path->result;
    path->worker = choose_worker(graph, graph->interval, 0, 0);
    uint32_t process = graph->workers[path->worker].process;
    result->window = overlap(graph->interval, graph->processes[process].window.from_ns,
                             graph->processes[process].window.to_ns);

    struct step step;
    bool has_step = process && process <= steps->process_count &&
                    choose_step(path, steps, process - 1, step_number, &step);
    for (size_t i = 0; !has_step && i < steps->process_count; i++)
        has_step = choose_step(path, steps, i, step_number, &step);
    if (has_step) {
        result->window = (struct window){step.start_ns, step.end_ns};
        path->worker =
            choose_worker(graph, result->window, step.process + 1, worker_of_step(reading, &step));
    } else if (step_number != WHY_TYPICAL_STEP && steps->count) {
        return error_set(error, "the trace has no step %" PRId64 ". To list them: stats --by step",
                         step_number);
    } else if (step_number != WHY_TYPICAL_STEP) {
        return error_set(error, "the trace has no steps: " STEPS_ADVICE);
    }
    const struct worker *worker = &graph->workers[path->worker];
    result->window.to_ns = MAX(result->window.to_ns, result->window.from_ns);
    result->thread = graph_text(graph, worker->label);
    result->pid = graph->processes[worker->process].pid;
    result->tid = worker->tid;
    return true;
}

/* ---- Putting it together ---- */

static int compare_starts(const void *left, const void *right)
{
    const struct stretch *a = left, *b = right;
    int order = COMPARE(a->window.from_ns, b->window.from_ns);
    order = order ? order : COMPARE(b->window.to_ns, a->window.to_ns);
    return order ? order : COMPARE(b->wait, a->wait);
}

/* The thread's outermost waits, in order and without overlap. */
static struct stretch *find_waits(const struct path *path, size_t *count)
{
    struct graph *graph = path->graph;
    struct stretch *waits = NULL;
    size_t found = 0, capacity = 0;
    for (size_t i = 1; i < graph->item_count; i++) {
        const struct item *item = &graph->items[i];
        struct window window = overlap(path->result.window, item->start_ns, item->end_ns);
        if (!(item->flags & ITEM_WAIT) || item->worker != path->worker || !length_of(window))
            continue;
        uint32_t at = GRAPH_ADD(graph, waits, found, capacity);
        if (graph->out_of_memory)
            break;
        waits[at] = (struct stretch){window, (uint32_t)i};
    }
    if (found)
        qsort(waits, found, sizeof *waits, compare_starts);
    *count = 0;
    for (size_t i = 0; i < found; i++) {
        struct stretch wait = waits[i];
        wait.window = overlap(wait.window, *count ? waits[*count - 1].window.to_ns : 0, NEVER);
        if (length_of(wait.window))
            waits[(*count)++] = wait;
    }
    return waits;
}

/* The name of what the thread is in at a moment between its spans. `until_ns` is cut to fit. */
static uint32_t wrapper_at(const struct path *path, int64_t now_ns, int64_t *until_ns)
{
    for (size_t i = 0; i < path->wrapper_count; i++) {
        struct window window = path->wrappers[i].window;
        if (now_ns >= window.to_ns)
            continue;
        *until_ns = MIN(*until_ns, now_ns < window.from_ns ? window.from_ns : window.to_ns);
        if (now_ns >= window.from_ns)
            return path->wrappers[i].name;
    }
    return graph_label(path->graph, text_of(NAME_IN_NO_SPAN));
}

static void add_own_time(const struct path *path, const struct stretch *waits, size_t wait_count,
                         struct cause_tally *tally)
{
    struct window step = path->result.window;
    size_t wait = 0, span = 0, counted = SIZE_MAX;
    for (int64_t now_ns = step.from_ns, next_ns; now_ns < step.to_ns; now_ns = next_ns) {
        if (wait < wait_count && waits[wait].window.from_ns <= now_ns) {
            next_ns = waits[wait++].window.to_ns;
            continue;
        }
        while (span < path->span_count && path->spans[span].window.to_ns <= now_ns)
            span++;
        struct window own = span < path->span_count ? path->spans[span].window
                                                    : (struct window){step.to_ns, step.to_ns};
        bool is_in_span = span < path->span_count && own.from_ns <= now_ns;
        next_ns = MIN(is_in_span ? own.to_ns : own.from_ns,
                      wait < wait_count ? waits[wait].window.from_ns : NEVER);
        uint32_t name = is_in_span ? path->spans[span].name : wrapper_at(path, now_ns, &next_ns);
        cause_tally_own(tally, name, (struct window){now_ns, next_ns},
                        is_in_span && counted != span);
        counted = is_in_span ? span : counted;
    }
}

static int compare_first_moments(const void *left, const void *right)
{
    const struct why_cause *a = left, *b = right;
    return COMPARE(a->first_ns, b->first_ns);
}

void path_finish(struct path *path, struct walk *walk)
{
    struct why_path *result = &path->result;
    struct cause_tally tally = {.graph = path->graph};
    size_t count;
    struct stretch *waits = find_waits(path, &count);
    add_own_time(path, waits, count, &tally);
    walk_back(walk, waits, count, cause_tally_charge, &tally);
    free(waits);
    result->parts = cause_tally_take(&tally, &result->part_count);
    if (result->parts)
        qsort(result->parts, result->part_count, sizeof *result->parts, compare_first_moments);
}

void path_free(struct path *path)
{
    causes_free(path->result.parts, path->result.part_count);
    free(path->spans);
}
