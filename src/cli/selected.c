/* Reads traces through a selection: first threads, then the interval, then names and lengths. So
 * self times are those of the interval, whatever else is left out. */
#include "cli/selected.h"

#include <stdlib.h>

#include "base/pattern.h"
#include "base/quantity.h"
#include "cli/alignment.h"
#include "event/fork.h"
#include "event/sieve.h"
#include "render/units.h"

/* ---- Patterns ---- */

static bool matches(const struct selection_pattern *pattern, const char *text, int64_t tid)
{
    uint64_t number;
    if (pattern->subject == SUBJECT_THREAD && parse_count(pattern->text, &number))
        return number == (uint64_t)tid || strcmp(pattern->text, text) == 0;
    return pattern_matches(pattern->text, text);
}

static bool admits(struct selected *trace, enum subject subject, const char *text, int64_t tid)
{
    bool is_limited = false, is_included = false, is_excluded = false;
    for (size_t i = 0; i < trace->selection->pattern_count; i++) {
        const struct selection_pattern *pattern = &trace->selection->patterns[i];
        if (pattern->subject != subject)
            continue;
        is_limited |= !pattern->excludes;
        if (matches(pattern, text, tid))
            trace->has_matched[i] = *(pattern->excludes ? &is_excluded : &is_included) = true;
    }
    return (is_included || !is_limited) && !is_excluded;
}

bool selected_keeps_name(struct selected *trace, const char *category, const char *name)
{
    bool has_category = admits(trace, SUBJECT_CATEGORY, category, 0);
    return admits(trace, SUBJECT_NAME, name, 0) && has_category;
}

bool selected_keeps_thread(struct selected *trace, const char *name, int64_t tid)
{
    return admits(trace, SUBJECT_THREAD, name, tid);
}

static bool keeps_name(void *trace, const struct name *name)
{
    struct selected *selected = trace;
    return selected_keeps_name(selected, name->category, name->name) || selected->passes_all_spans;
}

static bool keeps_track(void *trace, size_t stream_number, const struct stream *stream,
                        const struct track *track)
{
    struct selected *selected = trace;
    const char *name = survey_track_name(&selected->survey, stream_number, stream, track);
    return selected_keeps_thread(selected, name ? name : "", track->tid);
}

/* ---- Looking ahead ---- */

static bool has_times(const struct selection *selection)
{
    return selection->has_from || selection->has_to;
}

static int64_t moment_at(struct window interval, int64_t offset_ns)
{
    return MAX((offset_ns < 0 ? interval.to_ns : interval.from_ns) + offset_ns, 0);
}

static bool place_window(struct selected *trace, struct error *error)
{
    const struct selection *selection = trace->selection;
    struct window interval = trace->survey.interval, *window = &trace->window;
    if (interval.from_ns > interval.to_ns)
        return error_set(error, "the trace is empty, so --from and --to select nothing");
    if (selection->has_from && selection->from_ns)
        window->from_ns = moment_at(interval, selection->from_ns);
    if (selection->has_to)
        window->to_ns = moment_at(interval, selection->to_ns);
    struct figure length = format_duration(interval.to_ns - interval.from_ns);
    if (window->from_ns > interval.to_ns)
        return error_set(error, "--from is past the end: the trace lasts %s", length.text);
    if (window->to_ns <= MAX(window->from_ns, interval.from_ns))
        return error_set(error, "--to must be later than %s: the trace lasts %s",
                         selection->has_from ? "--from" : "the start", length.text);
    return true;
}

/* A part of a step would spoil every mean per step. */
static void keep_whole_steps(struct steps *steps, struct window window)
{
    steps->count = 0;
    for (size_t i = 0; i < steps->process_count; i++) {
        struct stepping_process *process = &steps->processes[i];
        size_t first = steps->count;
        for (size_t at = process->first; at < process->first + process->count; at++)
            if (steps->items[at].start_ns >= window.from_ns &&
                steps->items[at].end_ns <= window.to_ns)
                steps->items[steps->count++] = steps->items[at];
        process->first = first;
        process->count = steps->count - first;
    }
}

bool selected_open(struct selected *trace, const struct selection *selection, const char **paths,
                   size_t count, bool needs_steps, struct error *error)
{
    *trace = (struct selected){.selection = selection,
                               .inputs = {.paths = paths, .count = count},
                               .window = {0, INT64_MAX},
                               .has_matched = calloc(selection->pattern_count + 1, sizeof(bool))};
    bool has_threads = selection_has_subject(selection, SUBJECT_THREAD);
    steps_init(&trace->steps);
    survey_init(&trace->survey, has_threads);
    if (!trace->has_matched)
        return error_no_memory(error);
    if (selection->aligns_clocks && !inputs_align(&trace->inputs, error))
        return false;
    needs_steps |= selection_has_steps(selection);
    if (!needs_steps && !has_threads && !has_times(selection))
        return true;
    struct fork both;
    fork_init(&both, &trace->survey.sink, &trace->steps.sink);
    if (!inputs_preview(&trace->inputs, needs_steps ? &both.sink : &trace->survey.sink, error))
        return false;
    if (trace->steps.out_of_memory || trace->survey.out_of_memory)
        return error_no_memory(error);
    if ((selection_has_steps(selection) && !steps_select(&trace->steps, selection->steps, error)) ||
        (has_times(selection) && !place_window(trace, error)))
        return false;
    keep_whole_steps(&trace->steps, trace->window);
    return true;
}

void selected_free(struct selected *trace)
{
    inputs_free(&trace->inputs);
    steps_free(&trace->steps);
    survey_free(&trace->survey);
    free(trace->has_matched);
}

/* ---- Reading ---- */

/* The filters of one reading, from the source's end. */
struct chain {
    struct selected *trace;
    struct fork first_fork;
    struct sink counter; /* of all spans */
    struct sieve threads;
    struct window_filter window;
    struct step_cursor cursor;
    struct sieve names;
    struct fork last_fork;
    struct sink lookout; /* for any event that comes through */
    bool has_events;
};

/* Work belongs to the step in which it began. What began before the steps is kept only if it is
 * around the whole of the first, as an epoch is. */
static struct window choose_window(void *context, const struct stream *stream)
{
    struct chain *chain = context;
    struct window window = chain->trace->window;
    if (!selection_has_steps(chain->trace->selection))
        return window;
    struct window steps = step_cursor_window(&chain->cursor, stream);
    const struct stepping_process *process = chain->cursor.process;
    bool starts_at_step = process && process->count && steps.from_ns >= window.from_ns;
    chain->window.earlier_must_reach_ns =
        starts_at_step ? chain->trace->steps.items[process->first].end_ns : 0;
    return (struct window){MAX(window.from_ns, steps.from_ns), MIN(window.to_ns, steps.to_ns)};
}

static void count_spans(struct sink *sink, const struct stream *stream, const struct track *track,
                        const struct event *events, size_t count)
{
    (void)stream, (void)track;
    struct selected *trace = CONTAINER_OF(sink, struct chain, counter)->trace;
    for (size_t i = 0; i < count; i++)
        trace->spans_read += events[i].kind == EVENT_SPAN;
}

static void count_unfinished(struct sink *sink, const struct stream *stream)
{
    CONTAINER_OF(sink, struct chain, counter)->trace->spans_read += (int64_t)stream->open_count;
}

static void look_for_events(struct sink *sink, const struct stream *stream,
                            const struct track *track, const struct event *events, size_t count)
{
    (void)stream, (void)track;
    struct chain *chain = CONTAINER_OF(sink, struct chain, lookout);
    for (size_t i = 0; !chain->has_events && i < count; i++)
        chain->has_events = events[i].kind == EVENT_SPAN || events[i].kind == EVENT_COUNTER ||
                            events[i].kind == EVENT_INSTANT;
}

static void look_for_unfinished(struct sink *sink, const struct stream *stream)
{
    CONTAINER_OF(sink, struct chain, lookout)->has_events |= stream->open_count > 0;
}

static struct sink *link_chain(struct chain *chain, struct sink *sink)
{
    struct selected *trace = chain->trace;
    const struct selection *selection = trace->selection;
    chain->lookout =
        (struct sink){.write = look_for_events, .end = look_for_unfinished, .ignores_args = true};
    fork_init(&chain->last_fork, sink, &chain->lookout);
    sink = &chain->last_fork.sink;

    struct sieve_rules names = {.context = trace};
    if (selection_has_subject(selection, SUBJECT_NAME) ||
        selection_has_subject(selection, SUBJECT_CATEGORY))
        names.keeps_name = keeps_name;
    names.min_duration_ns = trace->passes_all_spans ? 0 : selection->min_duration_ns;
    if (names.keeps_name || names.min_duration_ns) {
        sieve_init(&chain->names, names, sink);
        sink = &chain->names.sink;
    }
    if (has_times(selection) || selection_has_steps(selection)) {
        window_filter_init(&chain->window, choose_window, chain, sink);
        sink = &chain->window.sink;
    }
    if (selection_has_subject(selection, SUBJECT_THREAD)) {
        sieve_init(&chain->threads,
                   (struct sieve_rules){.keeps_track = keeps_track, .context = trace}, sink);
        sink = &chain->threads.sink;
    }
    trace->spans_read = 0;
    chain->counter =
        (struct sink){.write = count_spans, .end = count_unfinished, .ignores_args = true};
    fork_init(&chain->first_fork, sink, &chain->counter);
    return &chain->first_fork.sink;
}

static void say_what_missed(const struct selected *trace)
{
    static const char *const subjects[SUBJECTS] = {"name", "category", "thread"};
    for (size_t i = 0; i < trace->selection->pattern_count; i++) {
        const struct selection_pattern *pattern = &trace->selection->patterns[i];
        bool looks_like_regex = strstr(pattern->text, ".*") || strpbrk(pattern->text, "|\\");
        if (!trace->has_matched[i])
            say("--%s '%s' matches no %s%s", selection_pattern_option(pattern), pattern->text,
                subjects[pattern->subject],
                pattern->subject == SUBJECT_THREAD ? ". To list them: opscope stats --by thread"
                : looks_like_regex ? ". It is no regular expression: use *, or repeat the option"
                                   : "");
    }
    if (trace->is_empty)
        say("the selection leaves no events");
}

static bool read_inputs(struct selected *trace, struct sink *sink, bool is_last,
                        struct error *error)
{
    struct inputs *inputs = &trace->inputs;
    return is_last ? inputs_read(inputs, sink, error) : inputs_preview(inputs, sink, error);
}

static bool read_selected(struct selected *trace, struct sink *sink, bool is_last,
                          struct error *error)
{
    if (selection_is_all(trace->selection))
        return read_inputs(trace, sink, is_last, error);
    struct chain chain = {.trace = trace, .cursor.steps = &trace->steps};
    bool ok = read_inputs(trace, link_chain(&chain, sink), is_last, error);
    if (ok && (chain.threads.relay.out_of_memory || chain.window.relay.out_of_memory ||
               chain.names.relay.out_of_memory))
        ok = error_no_memory(error);
    sieve_free(&chain.threads);
    window_filter_free(&chain.window);
    sieve_free(&chain.names);
    trace->is_empty = !chain.has_events;
    if (ok && is_last)
        say_what_missed(trace);
    return ok;
}

bool selected_read(struct selected *trace, struct sink *sink, struct error *error)
{
    return read_selected(trace, sink, true, error);
}

bool selected_preview(struct selected *trace, struct sink *sink, struct error *error)
{
    return read_selected(trace, sink, false, error);
}
