/* What each kind of Chrome event means to us. */
#include "format/chrome/chrome_trace.h"

#include <stdlib.h>

#include "base/array.h"
#include "format/chrome/json_number.h"

void chrome_trace_init(struct chrome_trace *trace)
{
    *trace = (struct chrome_trace){.from_ns = -1, .to_ns = -1};
    name_table_init(&trace->names);
    buffer_put_varint(&trace->args, 0); /* the empty run, for spans that have no arguments */
}

static void free_process(struct process_record *process)
{
    for (size_t i = 0; i < process->thread_count; i++) {
        free(process->threads[i].name);
        free(process->threads[i].spans);
        free(process->threads[i].inners);
    }
    hash_index_free(&process->thread_index);
    free(process->threads);
    free(process->points);
    free(process->name);
    free(process->host);
}

void chrome_trace_free(struct chrome_trace *trace)
{
    for (size_t i = 0; i < trace->process_count; i++)
        free_process(&trace->processes[i]);
    free(trace->processes);
    hash_index_free(&trace->process_index);
    buffer_free(&trace->args);
    buffer_free(&trace->scratch);
    name_table_free(&trace->names);
}

/* ---- Processes and threads. Each function returns NULL if there is no memory. ---- */

static struct process_record *add_process(struct chrome_trace *trace, int64_t pid)
{
    size_t at = trace->process_count;
    if (!ARRAY_RESERVE(trace->processes, trace->process_capacity, at + 1))
        return NULL;
    trace->processes[at] =
        (struct process_record){.pid = pid, .current_image = at, .latest_ns = INT64_MIN};
    return &trace->processes[trace->process_count++];
}

static struct process_record *first_image_of(struct chrome_trace *trace, int64_t pid)
{
    uint64_t hash = hash_mix(0, (uint64_t)pid);
    struct hash_search search = hash_search_for(hash);
    for (uint32_t at; hash_index_next(&trace->process_index, &search, &at);)
        if (trace->processes[at].pid == pid)
            return &trace->processes[at];
    struct process_record *process = add_process(trace, pid);
    if (!process || !hash_index_add(&trace->process_index, hash, (uint32_t)process->current_image))
        return NULL;
    return process;
}

static struct process_record *process_of(struct chrome_trace *trace, int64_t pid)
{
    struct process_record *first = first_image_of(trace, pid);
    return first ? &trace->processes[first->current_image] : NULL;
}

static struct thread_record *thread_of(struct process_record *process, int64_t tid)
{
    uint64_t hash = hash_mix(0, (uint64_t)tid);
    struct hash_search search = hash_search_for(hash);
    for (uint32_t at; hash_index_next(&process->thread_index, &search, &at);)
        if (process->threads[at].tid == tid)
            return &process->threads[at];
    if (!ARRAY_RESERVE(process->threads, process->thread_capacity, process->thread_count + 1) ||
        !hash_index_add(&process->thread_index, hash, (uint32_t)process->thread_count))
        return NULL;
    process->threads[process->thread_count].tid = tid;
    return &process->threads[process->thread_count++];
}

/* ---- Metadata ---- */

static struct text arg_text(const struct parsed_event *event, const struct parsed_arg *arg)
{
    return arg ? parsed_event_text(event, arg->value) : text_of("");
}

static struct text string_arg(const struct parsed_event *event, const char *key)
{
    return arg_text(event, parsed_event_arg(event, key, JSON_STRING));
}

/* Some tools quote every number. */
static struct text number_arg(const struct parsed_event *event, const char *key)
{
    const struct parsed_arg *arg = parsed_event_arg(event, key, JSON_NUMBER);
    return arg ? arg_text(event, arg) : string_arg(event, key);
}

static bool replace_string(char **string, struct text text)
{
    if (!text.size)
        return true;
    free(*string);
    *string = text_duplicate(text);
    return *string != NULL;
}

/* Our writer lists a process's unfinished spans when it is over. To be named again after that, or
 * on another host, is to be another process: one that followed an exec, or shares a number. */
static bool is_next_image(const struct process_record *process, struct text host)
{
    return (process->name && process->has_unfinished) ||
           (process->host && host.size && !text_is(host, process->host));
}

static bool name_process(struct chrome_trace *trace, const struct parsed_event *event)
{
    struct text host = string_arg(event, "host");
    struct process_record *process = process_of(trace, event->pid);
    if (process && is_next_image(process, host) && (process = add_process(trace, event->pid)))
        first_image_of(trace, event->pid)->current_image = process->current_image;
    return process && replace_string(&process->name, string_arg(event, "name")) &&
           replace_string(&process->host, host);
}

static bool add_metadata(struct chrome_trace *trace, const struct parsed_event *event)
{
    struct text what = parsed_event_text(event, event->name);
    if (text_is(what, "process_name"))
        return name_process(trace, event);
    if (!text_is(what, "thread_name"))
        return true;
    struct process_record *process = process_of(trace, event->pid);
    struct thread_record *thread = process ? thread_of(process, event->tid) : NULL;
    return thread && replace_string(&thread->name, string_arg(event, "name"));
}

/* ---- Spans ---- */

static struct name_key name_key_of(const struct parsed_event *event)
{
    return (struct name_key){.category = parsed_event_text(event, event->category),
                             .name = parsed_event_text(event, event->name),
                             .device = text_of("")};
}

/* False for a number beyond a double's range. */
static bool convert_arg(const struct parsed_event *event, const struct parsed_arg *from,
                        struct arg *arg)
{
    struct number number;
    if (from->type == JSON_STRING)
        *arg = (struct arg){.type = ARG_STRING, .string = arg_text(event, from)};
    else if (from->type != JSON_NUMBER)
        *arg = (struct arg){.type = ARG_BOOL, .integer = from->type == JSON_TRUE};
    else if (!json_number_value(arg_text(event, from), &number))
        return false;
    else if (number.is_double)
        *arg = (struct arg){.type = ARG_DOUBLE, .real = number.real};
    else
        *arg = (struct arg){.type = ARG_INTEGER, .integer = number.integer};
    return true;
}

/* Arguments that say what the span is, and so are not among its own. Each may be NULL. */
struct marks {
    const struct parsed_arg *unfinished;
    const struct parsed_arg *category;
    const struct parsed_arg *tid; /* of the thread that began it, if it is shown on a lane */
    const struct parsed_arg *device;
    const struct parsed_arg *mode;
};

static struct marks take_marks(const struct parsed_event *event, struct name_key *key)
{
    struct marks marks = {0};
    if (event->phase == 'X' && text_is(key->category, CATEGORY_UNFINISHED))
        marks.unfinished = parsed_event_arg(event, "unfinished", JSON_TRUE);
    if (marks.unfinished) {
        marks.category = parsed_event_arg(event, "category", JSON_STRING);
        marks.tid = parsed_event_arg(event, "tid", JSON_NUMBER);
        key->category = arg_text(event, marks.category);
    }
    if (event->arg_count && (text_is(key->category, CATEGORY_OPERATOR) ||
                             text_is(key->category, CATEGORY_CUSTOM_OPERATOR))) {
        marks.device = parsed_event_arg(event, "device", JSON_STRING);
        key->device = arg_text(event, marks.device);
        marks.mode = parsed_event_arg(event, "mode", JSON_STRING);
        key->symbolic = text_is(arg_text(event, marks.mode), "symbolic");
        if (!key->symbolic && !text_is(arg_text(event, marks.mode), "imperative"))
            marks.mode = NULL;
    }
    return marks;
}

static bool store_args(struct chrome_trace *trace, const struct parsed_event *event,
                       const struct marks *marks, struct span_record *span)
{
    for (const struct parsed_arg *from = event->args; from < event->args + event->arg_count;
         from++) {
        struct arg arg;
        if (from == marks->unfinished || from == marks->category || from == marks->tid ||
            from == marks->device || from == marks->mode || !convert_arg(event, from, &arg))
            continue;
        struct name_key key = {text_of(""), parsed_event_text(event, from->key), text_of(""),
                               false};
        arg.key = name_table_intern(&trace->names, key);
        if (arg.key == NO_NAME)
            return false;
        buffer_put_varint(&trace->scratch, arg.key);
        arg_encode_value(&arg, &trace->scratch);
    }
    if (trace->scratch.size || trace->scratch.failed) {
        span->args_at = trace->args.size;
        buffer_put_nested(&trace->args, &trace->scratch);
    }
    return !trace->args.failed;
}

static bool add_span(struct chrome_trace *trace, const struct parsed_event *event,
                     struct process_record *process, struct thread_record *thread)
{
    struct name_key key = name_key_of(event);
    struct marks marks = take_marks(event, &key);
    int64_t own_tid;
    if (marks.tid && json_number_scaled(arg_text(event, marks.tid), 0, &own_tid))
        thread = thread_of(process, own_tid);
    if (!thread)
        return false;
    struct span_record span = {
        .start_ns = event->ts.ns,
        .end_ns = event->ts.ns,
        .name = name_table_intern(&trace->names, key),
        .order = (uint32_t)thread->span_count,
    };
    if (event->phase == 'X') {
        span.form = marks.unfinished ? FORM_UNFINISHED : FORM_WHOLE;
        span.end_ns += event->dur.ns;
    } else {
        span.form = event->phase == 'B' ? FORM_BEGIN : FORM_END;
        thread->has_begins_or_ends = true;
    }
    if (span.name == NO_NAME || !store_args(trace, event, &marks, &span) ||
        !ARRAY_RESERVE(thread->spans, thread->span_capacity, thread->span_count + 1))
        return false;
    thread->spans[thread->span_count++] = span;
    process->has_unfinished |= marks.unfinished != NULL;
    process->latest_ns = MAX(process->latest_ns, span.end_ns);
    return true;
}

/* ---- Counters, instants and gaps ---- */

static bool add_point(struct process_record *process, const struct thread_record *thread,
                      struct event point)
{
    if (point.name == NO_NAME ||
        !ARRAY_RESERVE(process->points, process->point_capacity, process->point_count + 1))
        return false;
    process->points[process->point_count++] =
        (struct point_record){point, (uint32_t)(thread - process->threads)};
    process->latest_ns = MAX(process->latest_ns, point.time_ns);
    return true;
}

/* A single series takes the event's name. Several are "name key", as Perfetto shows them. */
static uint32_t series_name(struct chrome_trace *trace, const struct parsed_event *event,
                            const struct parsed_arg *series)
{
    struct name_key key = name_key_of(event);
    if (event->arg_count == 1)
        return name_table_intern(&trace->names, key);
    struct text label = parsed_event_text(event, series->key);
    struct buffer *name = &trace->scratch;
    buffer_append(name, key.name.data, utf8_prefix(key.name, KIB)); /* it is copied for each */
    buffer_put_char(name, ' ');
    buffer_append(name, label.data, label.size);
    key.name = (struct text){name->data, name->size};
    uint32_t id = name->failed ? NO_NAME : name_table_intern(&trace->names, key);
    buffer_clear(name);
    return id;
}

static bool add_counter(struct chrome_trace *trace, const struct parsed_event *event,
                        struct process_record *process, const struct thread_record *thread)
{
    trace->skipped_counters += !event->arg_count;
    for (size_t i = 0; i < event->arg_count; i++) {
        struct event sample = {.kind = EVENT_COUNTER, .time_ns = event->ts.ns};
        if (!json_number_value(arg_text(event, &event->args[i]), &sample.counter)) {
            trace->skipped_counters++;
            continue;
        }
        sample.name = series_name(trace, event, &event->args[i]);
        if (!add_point(process, thread, sample))
            return false;
    }
    return true;
}

static bool add_inner(struct process_record *process, struct thread_record *thread,
                      struct inner_record inner)
{
    if (inner.event.name == NO_NAME ||
        !ARRAY_RESERVE(thread->inners, thread->inner_capacity, thread->inner_count + 1))
        return false;
    inner.order = thread->inner_count;
    thread->inners[thread->inner_count++] = inner;
    process->latest_ns = MAX(process->latest_ns, inner.event.time_ns);
    return true;
}

static uint32_t optional_name(struct chrome_trace *trace, struct text name)
{
    struct name_key key = {text_of(""), name, text_of(""), false};
    return name.size ? name_table_intern(&trace->names, key) : NO_NAME;
}

static bool size_arg(const struct parsed_event *event, const char *key, int64_t *bytes)
{
    return json_number_scaled(number_arg(event, key), 0, bytes) && *bytes >= 0;
}

static bool convert_allocation(struct chrome_trace *trace, const struct parsed_event *event,
                               struct inner_record *inner)
{
    if (event->arg_count < 2)
        return false;
    const struct parsed_arg *first = event->args, *last = first + event->arg_count - 1;
    if (first->is_of_block == last->is_of_block)
        return false;
    struct allocation *block = &inner->block;
    *inner = (struct inner_record){.event = {EVENT_COUNTER, .time_ns = event->ts.ns},
                                   .block = {.scope = NO_NAME, .label = NO_NAME}};
    block->is_free = size_arg(event, "freed", &block->bytes);
    if (!(block->is_free || size_arg(event, "bytes", &block->bytes)) ||
        !json_number_scaled(arg_text(event, first->is_of_block ? last : first), 0,
                            &inner->event.counter.integer))
        return false;
    inner->event.name = name_table_intern(&trace->names, name_key_of(event));
    block->address = parsed_hex_of(string_arg(event, "address"));
    if (block->is_free || !size_arg(event, "actual", &block->actual_bytes) ||
        block->actual_bytes < block->bytes)
        block->actual_bytes = block->bytes;
    if (!block->is_free) {
        block->scope = optional_name(trace, string_arg(event, "scope"));
        block->label = optional_name(trace, string_arg(event, "label"));
        block->is_reused = parsed_event_arg(event, "reused", JSON_TRUE);
    }
    return true;
}

static bool add_flow(struct chrome_trace *trace, const struct parsed_event *event,
                     struct process_record *process, struct thread_record *thread)
{
    struct event point = {EVENT_FLOW, .name = name_table_intern(&trace->names, name_key_of(event)),
                          .time_ns = event->ts.ns, .flow.id = event->id};
    point.flow.phase = event->phase == 's'   ? FLOW_START
                       : event->phase == 't' ? FLOW_STEP
                                             : FLOW_END;
    return add_inner(process, thread, (struct inner_record){.event = point});
}

static bool convert_gap(const struct parsed_event *event, struct event *gap)
{
    struct name_key key = name_key_of(event);
    int64_t dropped;
    if (!text_is(key.category, CATEGORY_PROFILER) || !text_is(key.name, NAME_GAP) ||
        !json_number_scaled(number_arg(event, "dropped"), 0, &dropped) || dropped < 0)
        return false;
    struct parsed_time since = parsed_time_of(number_arg(event, "since_ts"));
    *gap = (struct event){.kind = EVENT_GAP, .time_ns = event->ts.ns};
    gap->gap.start_ns = since.is_valid ? MIN(since.ns, event->ts.ns) : event->ts.ns;
    gap->gap.dropped = (uint64_t)dropped;
    return true;
}

/* The format has three scopes. Our writer names the other two in an argument. */
static enum instant_scope scope_of(const struct parsed_event *event)
{
    struct text named = string_arg(event, "scope");
    if (text_is(named, "task"))
        return SCOPE_TASK;
    if (text_is(named, "marker"))
        return SCOPE_MARKER;
    return event->scope == 'g' ? SCOPE_GLOBAL : event->scope == 'p' ? SCOPE_PROCESS : SCOPE_THREAD;
}

static bool add_instant(struct chrome_trace *trace, const struct parsed_event *event,
                        struct process_record *process, const struct thread_record *thread)
{
    struct event point;
    if (!convert_gap(event, &point))
        point = (struct event){.kind = EVENT_INSTANT,
                               .name = name_table_intern(&trace->names, name_key_of(event)),
                               .time_ns = event->ts.ns,
                               .scope = scope_of(event)};
    return add_point(process, thread, point);
}

bool chrome_trace_add(struct chrome_trace *trace, const struct parsed_event *event)
{
    char phase = event->phase;
    if (event->is_empty)
        return true;
    trace->event_count++;
    if (phase == 'M')
        return add_metadata(trace, event);
    bool is_span = phase == 'X' || phase == 'B' || phase == 'E';
    bool is_flow = phase == 's' || phase == 't' || phase == 'f';
    if (!is_span && !is_flow && phase != 'C' && phase != 'i' && phase != 'I') {
        trace->skipped_by_phase[phase > ' ' && phase <= '~' ? phase : 0]++;
        return true;
    }
    if (!event->ts.is_valid || (phase == 'X' && (!event->dur.is_valid || event->dur.ns < 0))) {
        trace->skipped_for_time++;
        return true;
    }

    struct process_record *process = process_of(trace, event->pid);
    struct thread_record *thread = process ? thread_of(process, event->tid) : NULL;
    if (!thread)
        return false;
    if (is_span)
        return add_span(trace, event, process, thread);
    if (is_flow)
        return add_flow(trace, event, process, thread);
    struct inner_record allocation;
    if (phase == 'C' && convert_allocation(trace, event, &allocation))
        return add_inner(process, thread, allocation);
    return phase == 'C' ? add_counter(trace, event, process, thread)
                        : add_instant(trace, event, process, thread);
}
