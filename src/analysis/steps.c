#include "analysis/steps.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/array.h"
#include "event/stream.h"

enum { NO_NUMBER = -1 };

/* ---- The first reading ---- */

static int64_t frame_number(const struct name_table *names, const struct event *span)
{
    const struct args *args = span->span.args;
    for (uint32_t i = 0; args && i < args->count; i++) {
        const struct arg *arg = &args->items[i];
        if (arg->type == ARG_INTEGER && strcmp(names->names[arg->key].name, "frame") == 0)
            return MAX(arg->integer, NO_NUMBER);
    }
    return name_step_number(&names->names[span->name]);
}

/* What all the steps of one Frame are called. */
static const char *series_of(const struct name *name)
{
    return name_step_number(name) >= 0 ? PYTORCH_STEP : name->name;
}

/* Keeps every Frame: tracks come in any order, so the first to stop is known only at the end. */
static void write_events(struct sink *sink, const struct stream *stream, const struct track *track,
                         const struct event *events, size_t count)
{
    (void)track;
    struct steps *steps = CONTAINER_OF(sink, struct steps, sink);
    for (const struct event *event = events; event < events + count; event++) {
        if (event->kind != EVENT_SPAN)
            continue;
        enum name_role role = name_role_of(&steps->roles, stream->names, event->name);
        if (role != ROLE_FRAME && role != ROLE_OPTIMIZER_STEP)
            continue;
        if (ARRAY_RESERVE(steps->items, steps->capacity, steps->count + 1))
            steps->items[steps->count++] =
                (struct step){.number = frame_number(stream->names, event),
                              .start_ns = event->span.start_ns,
                              .end_ns = event->time_ns,
                              .self_ns = event->span.self_ns,
                              .process = (uint32_t)steps->process_count,
                              .name = event->name};
        else
            steps->out_of_memory = true;
    }
}

static const struct name *choose_frame(struct steps *steps, const struct name_table *names)
{
    const struct step *best = NULL;
    bool best_is_own = false;
    for (size_t i = steps->stream_first; i < steps->count; i++) {
        const struct step *step = &steps->items[i];
        bool is_own = name_role_of(&steps->roles, names, step->name) == ROLE_FRAME;
        if (!best || (is_own == best_is_own ? step->end_ns < best->end_ns : is_own)) {
            best = step;
            best_is_own = is_own;
        }
    }
    return best ? &names->names[best->name] : NULL;
}

static int compare_steps(const void *left, const void *right)
{
    const struct step *a = left, *b = right;
    int order = COMPARE(a->start_ns, b->start_ns);
    order = order ? order : COMPARE(a->end_ns, b->end_ns);
    return order ? order : COMPARE(a->number, b->number);
}

/* A program that makes a new Frame for each step numbers them all 0. */
static void order_and_number(struct step *steps, size_t count)
{
    qsort(steps, count, sizeof *steps, compare_steps);
    bool numbers_rise = true;
    for (size_t i = 0; i < count; i++)
        numbers_rise &= steps[i].number > (i ? steps[i - 1].number : NO_NUMBER);
    for (size_t i = 0; !numbers_rise && i < count; i++)
        steps[i].number = (int64_t)i;
}

static void keep_frame(struct steps *steps, const struct name_table *names,
                       const struct name *frame, struct stepping_process *process)
{
    for (size_t i = process->first; i < steps->count; i++) {
        const struct name *name = &names->names[steps->items[i].name];
        if (strcmp(series_of(name), series_of(frame)) == 0 &&
            strcmp(name->category, frame->category) == 0)
            steps->items[process->first + process->count++] = steps->items[i];
    }
    order_and_number(steps->items + process->first, process->count);
    process->category = strdup(frame->category);
    process->name = strdup(series_of(frame));
    steps->out_of_memory |= !process->category || !process->name;
}

static void follow_if_guest(struct steps *steps, size_t guest_place, size_t leader_place)
{
    struct stepping_process *guest = &steps->processes[guest_place];
    const struct stepping_process *leader = &steps->processes[leader_place];
    if (!guest->is_guest || guest->leader || leader->is_guest || !leader->count ||
        guest->pid != leader->pid || strcmp(guest->host, leader->host) != 0 ||
        guest->lifetime.to_ns < leader->lifetime.from_ns ||
        leader->lifetime.to_ns < guest->lifetime.from_ns)
        return;
    guest->leader = leader_place + 1;
    steps->count -= guest->count;
    memmove(steps->items + guest->first, steps->items + guest->first + guest->count,
            (steps->count - guest->first) * sizeof *steps->items);
    for (size_t i = guest_place + 1; i < steps->process_count; i++)
        steps->processes[i].first -= guest->count;
    guest->count = 0;
    free(guest->category);
    free(guest->name);
    guest->category = guest->name = NULL;
}

static void end_stream(struct sink *sink, const struct stream *stream)
{
    struct steps *steps = CONTAINER_OF(sink, struct steps, sink);
    if (!ARRAY_RESERVE(steps->processes, steps->process_capacity, steps->process_count + 1)) {
        steps->out_of_memory = true;
        steps->count = steps->stream_first;
        return;
    }
    struct stepping_process *process = &steps->processes[steps->process_count++];
    *process = (struct stepping_process){.host = strdup(stream->process.host),
                                         .pid = stream->process.pid,
                                         .first = steps->stream_first,
                                         .lifetime = {stream->from_ns, stream->to_ns},
                                         .is_guest = stream->process.is_guest};
    steps->out_of_memory |= !process->host;
    const struct name *frame = choose_frame(steps, stream->names);
    if (frame)
        keep_frame(steps, stream->names, frame, process);
    steps->count = process->first + process->count;
    steps->has_guests |= process->is_guest;
    size_t last = steps->process_count - 1;
    for (size_t i = 0; steps->has_guests && !steps->out_of_memory && i < last; i++) {
        follow_if_guest(steps, i, last);
        follow_if_guest(steps, last, i);
    }
    steps->stream_first = steps->count;
}

void steps_init(struct steps *steps)
{
    *steps = (struct steps){.sink = {.write = write_events, .end = end_stream}};
}

void steps_free(struct steps *steps)
{
    for (size_t i = 0; i < steps->process_count; i++) {
        free(steps->processes[i].host);
        free(steps->processes[i].category);
        free(steps->processes[i].name);
    }
    free(steps->processes);
    free(steps->items);
    name_roles_free(&steps->roles);
}

/* ---- Selecting ---- */

/* Moves the process's selected steps to `*kept`, which it advances. */
static void select_in(struct steps *steps, struct stepping_process *process,
                      struct step_selection selection, size_t *kept)
{
    struct window window = {INT64_MAX, 0};
    int64_t skipped_until_ns = 0;
    size_t first = *kept;
    for (size_t i = 0; i < process->count; i++) {
        struct step step = steps->items[process->first + i];
        if (selection.is_range ? step.number < selection.first || step.number > selection.last
                               : i < selection.skipped) {
            skipped_until_ns = step.end_ns;
            continue;
        }
        steps->items[(*kept)++] = step;
        window.from_ns = MIN(window.from_ns, step.start_ns);
        window.to_ns = MAX(window.to_ns, MAX(step.end_ns, step.start_ns + 1));
    }
    process->first = first;
    process->count = *kept - first;
    if (process->count && !selection.is_range)
        window = (struct window){MIN(window.from_ns, skipped_until_ns), INT64_MAX};
    process->window = window;
}

bool steps_select(struct steps *steps, struct step_selection selection, struct error *error)
{
    if (!steps->count)
        return error_set(error, "the trace has no steps: " STEPS_ADVICE);
    int64_t lowest = INT64_MAX, highest = 0;
    for (size_t i = 0; i < steps->count; i++) {
        lowest = MIN(lowest, steps->items[i].number);
        highest = MAX(highest, steps->items[i].number);
    }
    steps->window = (struct window){INT64_MAX, 0};
    steps->count = 0;
    for (size_t i = 0; i < steps->process_count; i++) {
        struct stepping_process *process = &steps->processes[i];
        select_in(steps, process, selection, &steps->count);
        steps->window.from_ns = MIN(steps->window.from_ns, process->window.from_ns);
        steps->window.to_ns = MAX(steps->window.to_ns, process->window.to_ns);
    }
    return steps->count || error_set(error,
                                     "that leaves no step: the trace's first is %" PRId64
                                     " and its last %" PRId64 ". To list them: --by step",
                                     lowest, highest);
}

/* ---- The second reading ---- */

/* Streams come in the same order again, but a job that is still running may have gained some. */
static const struct stepping_process *enter(struct step_cursor *cursor, const struct stream *stream)
{
    if (cursor->is_in_stream)
        return cursor->process;
    cursor->is_in_stream = true;
    cursor->process = NULL;
    if (cursor->next_process < cursor->steps->process_count) {
        const struct stepping_process *next = &cursor->steps->processes[cursor->next_process];
        if (next->pid == stream->process.pid && strcmp(next->host, stream->process.host) == 0) {
            cursor->process = next->leader ? &cursor->steps->processes[next->leader - 1] : next;
            cursor->next_process++;
        }
    }
    return cursor->process;
}

const struct step *step_cursor_find(struct step_cursor *cursor, const struct stream *stream,
                                    int64_t time_ns)
{
    const struct stepping_process *process = enter(cursor, stream);
    if (!process || !process->count)
        return NULL;
    const struct step *steps = cursor->steps->items + process->first;
    size_t low = 0, high = process->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (steps[middle].start_ns <= time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low && time_ns < steps[low - 1].end_ns ? &steps[low - 1] : NULL;
}

void step_cursor_leave(struct step_cursor *cursor, const struct stream *stream)
{
    enter(cursor, stream);
    cursor->is_in_stream = false;
}

struct window step_cursor_window(void *cursor, const struct stream *stream)
{
    struct step_cursor *place = cursor;
    step_cursor_leave(place, stream);
    return place->process && place->process->name ? place->process->window : place->steps->window;
}
