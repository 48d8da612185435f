#include "format/chrome/chrome_meaning.h"

#include <inttypes.h>
#include <stdio.h>

#include "event/job.h"
#include "format/chrome/chrome_pytorch.h"
#include "format/chrome/json_number.h"

enum { MAX_GPUS = 1024, FINGERPRINTED_EVENTS = 1024 };
enum { MAX_COUNTER_NAME_BYTES = 4 * KIB }; /* it is looked up for each series */

void chrome_meaning_free(struct chrome_meaning *meaning)
{
    buffer_free(&meaning->encoded);
    buffer_free(&meaning->spelling);
}

/* An id that will be replaced is kept as a name, which is the only one that some writers give. */
static NOINLINE uint32_t find_thread(struct chrome_meaning *meaning)
{
    struct chrome_trace *trace = meaning->trace;
    struct parsed_event *event = &meaning->event;
    struct chrome_process *process = chrome_trace_process(trace, event->pid.number);
    uint32_t thread = chrome_trace_thread(trace, process, event->tid.number, false);
    if (process && !process->name)
        chrome_trace_label(trace, &process->name, json_text(&event->pid.label));
    if (thread != NO_THREAD && !trace->threads[thread].name)
        chrome_trace_label(trace, &trace->threads[thread].name, json_text(&event->tid.label));
    meaning->pid = event->pid.number;
    meaning->tid = event->tid.number;
    meaning->thread_plus_one = thread + 1;
    return thread;
}

static ALWAYS_INLINE struct chrome_item item_of(struct chrome_meaning *meaning,
                                                enum chrome_kind kind)
{
    const struct parsed_event *event = &meaning->event;
    bool is_known = meaning->thread_plus_one && meaning->pid == event->pid.number &&
                    meaning->tid == event->tid.number;
    uint32_t thread = is_known ? meaning->thread_plus_one - 1 : find_thread(meaning);
    return (struct chrome_item){kind, thread, .time_ns = event->ts.ns, .group = thread,
                                .order = meaning->trace->event_count};
}

static ALWAYS_INLINE struct name_key key_of_event(struct parsed_event *event)
{
    return (struct name_key){json_text(&event->category), json_text(&event->name), text_of(""),
                             false};
}

static uint32_t plain_name(struct chrome_meaning *meaning)
{
    return chrome_trace_name(meaning->trace, key_of_event(&meaning->event));
}

/* ---- Spans ---- */

/* An argument that says what the span is, and so is not among its own. */
static struct text take_mark(struct chrome_meaning *meaning, const char *key, enum json_type type)
{
    struct parsed_member *member = parsed_member(chrome_meaning_args(meaning), key, type);
    if (!member)
        return text_of("");
    member->is_taken = true;
    return json_text(&member->value);
}

/* Ours say their own category, and the thread that began them if they are shown on a lane. */
static void take_unfinished(struct chrome_meaning *meaning, struct name_key *key,
                            struct chrome_item *span)
{
    int64_t tid;
    if (!take_mark(meaning, "unfinished", JSON_TRUE).size)
        return;
    span->kind = CHROME_UNFINISHED;
    struct chrome_process *process = chrome_trace_process(meaning->trace, meaning->pid);
    if (process)
        process->is_over = true;
    key->category = take_mark(meaning, "category", JSON_STRING);
    if (json_number_scaled(take_mark(meaning, "tid", JSON_NUMBER), 0, &tid))
        span->thread = chrome_trace_thread(meaning->trace, process, tid, false);
}

static void take_device_and_mode(struct chrome_meaning *meaning, struct name_key *key)
{
    struct text mode = parsed_member_text(chrome_meaning_args(meaning), "mode");
    key->device = take_mark(meaning, "device", JSON_STRING);
    key->symbolic = text_is(mode, "symbolic");
    if (key->symbolic || text_is(mode, "imperative"))
        take_mark(meaning, "mode", JSON_STRING);
}

/* PyTorch numbers a GPU's process after it. Converted, its spans say the device themselves. */
static void take_gpu(struct chrome_meaning *meaning, struct name_key *key, char device[32])
{
    int64_t number = meaning->event.pid.number;
    key->device = take_mark(meaning, "device", JSON_STRING);
    json_number_scaled(take_mark(meaning, "device", JSON_NUMBER), 0, &number);
    if (!key->device.size && number >= 0 && number < MAX_GPUS)
        key->device = (struct text){device, (size_t)snprintf(device, 32, "gpu/%" PRId64, number)};
}

/* Flows that are written on the span itself. */
static void add_bound_flows(struct chrome_meaning *meaning)
{
    struct parsed_event *event = &meaning->event;
    struct chrome_item flow = item_of(meaning, !event->has_flow_in   ? CHROME_FLOW_START
                                               : event->has_flow_out ? CHROME_FLOW_STEP
                                                                     : CHROME_FLOW_END);
    flow.name = chrome_trace_name(
        meaning->trace, (struct name_key){text_of("flow"), text_of("flow"), text_of(""), false});
    flow.value = parsed_hex_id(&event->bind_id);
    chrome_put_ordered(meaning->trace, &flow);
}

static bool may_be_job(const struct parsed_event *event)
{
    const char *key = job_keys[JOB_KEY_QUEUED];
    return event->args.size && memmem(event->args.data, event->args.size, key, strlen(key));
}

static void describe_span(struct chrome_meaning *meaning, struct chrome_item *span)
{
    struct chrome_trace *trace = meaning->trace;
    struct parsed_event *event = &meaning->event;
    struct name_key key = key_of_event(event);
    if (span->kind == CHROME_SPAN && text_is(key.category, CATEGORY_UNFINISHED))
        take_unfinished(meaning, &key, span);
    enum pytorch_side side = pytorch_side_of(key.category);
    if (span->kind == CHROME_SPAN && (!side || trace->is_ours))
        span->order = chrome_order_children_first(span->order);

    char device[32];
    if (trace->wants_args || (!side && may_be_job(event))) {
        /* A device is part of a name, and an end must have the same name as its begin. */
        bool is_whole = span->kind <= CHROME_UNFINISHED;
        if (side == PYTORCH_HOST)
            pytorch_put_shapes(meaning);
        else if (is_whole && side == PYTORCH_GPU)
            take_gpu(meaning, &key, device);
        else if (is_whole && (text_is(key.category, CATEGORY_OPERATOR) ||
                              text_is(key.category, CATEGORY_CUSTOM_OPERATOR)))
            take_device_and_mode(meaning, &key);
        span->value = chrome_meaning_store_args(meaning);
    }
    span->name = chrome_trace_name(trace, key);
    if (UNLIKELY(event->bind_id.type && (event->has_flow_in || event->has_flow_out)))
        add_bound_flows(meaning);
}

/* With no duration it never ended, which is how Chrome writes a span that a crash cut short. */
static void add_whole_span(struct chrome_meaning *meaning)
{
    struct parsed_time duration = meaning->event.dur;
    if (duration.is_given && (!duration.is_valid || duration.ns < 0)) {
        meaning->trace->skipped[SKIPPED_FOR_TIME]++;
        return;
    }
    struct chrome_item span = item_of(meaning, duration.is_given ? CHROME_SPAN : CHROME_UNFINISHED);
    span.duration_ns = duration.ns;
    describe_span(meaning, &span);
    chrome_put_ordered(meaning->trace, &span);
}

static void add_begin_or_end(struct chrome_meaning *meaning, enum chrome_kind kind)
{
    struct name_key key = key_of_event(&meaning->event);
    if (text_is(key.category, CATEGORY_PROFILER) && text_is(key.name, NAME_WAKE))
        return;
    struct chrome_item item = item_of(meaning, kind);
    describe_span(meaning, &item);
    chrome_put_unpaired(meaning->trace, &item);
}

struct event_id {
    struct text text;
    bool is_local; /* to its process. Any other holds for the whole trace */
};

static struct event_id find_id(struct chrome_meaning *meaning)
{
    struct parsed_event *event = &meaning->event;
    if (event->id.type)
        return (struct event_id){event->id.type == JSON_NULL ? text_of("") : json_text(&event->id),
                                 false};
    parsed_members_scan(&meaning->other, event->id2);
    struct text global = parsed_member_text(&meaning->other, "global");
    return (struct event_id){global.size ? global : parsed_member_text(&meaning->other, "local"),
                             !global.size};
}

static bool find_async_group(struct chrome_meaning *meaning, uint64_t *group)
{
    struct parsed_event *event = &meaning->event;
    struct event_id id = find_id(meaning);
    uint64_t process = id.is_local ? hash_mix(1, (uint64_t)event->pid.number) : 0;
    *group = hash_text(
        hash_text(hash_text(process, json_text(&event->category)), json_text(&event->id_scope)),
        id.text);
    if (event->phase == 'S' || event->phase == 'F') /* the older kind, which does not nest */
        *group = hash_text(*group, json_text(&event->name));
    *group |= (uint64_t)1 << 63; /* so that it is no thread's */
    return event->id.type || id.text.size;
}

static void add_async(struct chrome_meaning *meaning, enum chrome_kind kind)
{
    struct chrome_item item = item_of(meaning, kind);
    if (!find_async_group(meaning, &item.group)) {
        meaning->trace->skipped[SKIPPED_WITHOUT_ID]++;
        return;
    }
    meaning->trace->is_mxnet |= text_is(json_text(&meaning->event.category), CATEGORY_API);
    describe_span(meaning, &item);
    chrome_put_unpaired(meaning->trace, &item);
}

/* ---- Counters, instants, gaps and flows ---- */

static void add_allocation(struct chrome_meaning *meaning, uint32_t name,
                           const struct chrome_allocation *allocation)
{
    struct chrome_item item = item_of(meaning, CHROME_ALLOCATION);
    item.name = name;
    item.value = spool_put(&meaning->trace->spool, allocation, sizeof *allocation);
    chrome_put_ordered(meaning->trace, &item);
}

static uint32_t optional_name(struct chrome_meaning *meaning, const char *key)
{
    struct name_key name = {text_of(""), parsed_member_text(&meaning->other, key), text_of(""),
                            false};
    return name.name.size ? chrome_trace_name(meaning->trace, name) : NO_NAME;
}

static bool read_own_allocation(struct chrome_meaning *meaning, struct chrome_allocation *result)
{
    struct parsed_members *args = chrome_meaning_args(meaning), *members = &meaning->other;
    struct allocation *block = &result->block;
    parsed_members_scan(members, meaning->event.block);
    struct parsed_member *address = parsed_member(members, "address", JSON_NONE);
    *block = (struct allocation){.scope = NO_NAME, .label = NO_NAME};
    block->is_free = parsed_member_integer(members, "freed", &block->bytes);
    if (!address || args->count != 1 ||
        !json_number_scaled(json_text(&args->items[0].value), 0, &result->total_bytes) ||
        !(block->is_free || parsed_member_integer(members, "bytes", &block->bytes)) ||
        block->bytes < 0)
        return false;
    block->address = parsed_hex_id(&address->value);
    if (!block->is_free) {
        parsed_member_integer(members, "actual", &block->actual_bytes);
        block->scope = optional_name(meaning, "scope");
        block->label = optional_name(meaning, "label");
        block->is_reused = parsed_member(members, "reused", JSON_TRUE);
    }
    block->actual_bytes = MAX(block->actual_bytes, block->bytes);
    return true;
}

/* An id tells counters of one name apart: "NAME[ID]", as chrome://tracing shows them. */
static struct name_key counter_key(struct chrome_meaning *meaning)
{
    struct name_key key = key_of_event(&meaning->event);
    struct text id = find_id(meaning).text;
    struct buffer *name = &meaning->spelling;
    if (meaning->args.count > 1)
        key.name.size = utf8_prefix(key.name, MAX_COUNTER_NAME_BYTES);
    if (!id.size)
        return key;
    buffer_clear(name);
    buffer_append(name, key.name.data, key.name.size);
    buffer_put_char(name, '[');
    buffer_append(name, id.data, utf8_prefix(id, MAX_COUNTER_NAME_BYTES));
    buffer_put_char(name, ']');
    meaning->trace->out_of_memory |= name->failed;
    key.name = name->failed ? key.name : (struct text){name->data, name->size};
    return key;
}

/* These wait with the unpaired events, as an MXNet trace may move them to another process. */
static void add_counter(struct chrome_meaning *meaning)
{
    struct chrome_allocation allocation = {0};
    if (meaning->event.block.type && read_own_allocation(meaning, &allocation)) {
        add_allocation(meaning, plain_name(meaning), &allocation);
        return;
    }
    struct parsed_members *args = chrome_meaning_args(meaning);
    struct name_key counter = counter_key(meaning);
    meaning->trace->skipped[SKIPPED_COUNTER] += !args->count;
    for (size_t i = 0; i < args->count; i++) {
        struct number value;
        if (!json_number_value(json_text(&args->items[i].value), &value)) {
            meaning->trace->skipped[SKIPPED_COUNTER]++;
            continue;
        }
        struct chrome_item sample =
            item_of(meaning, value.is_double ? CHROME_DOUBLE_SAMPLE : CHROME_INTEGER_SAMPLE);
        sample.name = chrome_trace_series(meaning->trace, counter, args->items[i].key);
        sample.value = (uint64_t)value.integer;
        chrome_put_unpaired(meaning->trace, &sample);
    }
}

static bool read_gap(struct chrome_meaning *meaning, struct chrome_gap *gap)
{
    struct name_key key = key_of_event(&meaning->event);
    int64_t dropped, time_ns = meaning->event.ts.ns;
    if (!text_is(key.category, CATEGORY_PROFILER) || !text_is(key.name, NAME_GAP) ||
        !parsed_member_integer(chrome_meaning_args(meaning), "dropped", &dropped) || dropped < 0)
        return false;
    struct parsed_time since = parsed_time_of(parsed_member_text(&meaning->args, "since_ts"));
    *gap =
        (struct chrome_gap){since.is_valid ? MIN(since.ns, time_ns) : time_ns, (uint64_t)dropped};
    return true;
}

/* The format has three scopes. Our writer names those and two more in an argument. */
static enum instant_scope take_scope(struct chrome_meaning *meaning)
{
    struct text named = parsed_member_text(chrome_meaning_args(meaning), "scope");
    char letter = meaning->event.instant_scope;
    enum instant_scope scope = text_is(named, instant_scope_name(SCOPE_TASK))     ? SCOPE_TASK
                               : text_is(named, instant_scope_name(SCOPE_MARKER)) ? SCOPE_MARKER
                               : letter == 'g'                                    ? SCOPE_GLOBAL
                               : letter == 'p'                                    ? SCOPE_PROCESS
                                                                                  : SCOPE_THREAD;
    if (text_is(named, instant_scope_name(scope)))
        take_mark(meaning, "scope", JSON_STRING);
    return scope;
}

static void add_instant(struct chrome_meaning *meaning)
{
    struct chrome_item item = item_of(meaning, CHROME_INSTANT);
    struct chrome_allocation allocation = {0};
    struct chrome_gap gap;
    if (pytorch_read_allocation(meaning, &item.name, &allocation)) {
        add_allocation(meaning, item.name, &allocation);
        return;
    }
    item.name = plain_name(meaning);
    item.value = take_scope(meaning);
    if (read_gap(meaning, &gap)) {
        item.kind = CHROME_GAP;
        item.value = spool_put(&meaning->trace->spool, &gap, sizeof gap);
    } else if (meaning->trace->wants_args) {
        item.value += chrome_meaning_store_args(meaning) * SCOPES;
    }
    chrome_put_unpaired(meaning->trace, &item);
}

static void add_flow(struct chrome_meaning *meaning, enum chrome_kind kind)
{
    struct chrome_item flow = item_of(meaning, kind);
    if (meaning->event.id.type) {
        flow.value = parsed_hex_id(&meaning->event.id);
    } else if (!find_async_group(meaning, &flow.value)) {
        meaning->trace->skipped[SKIPPED_WITHOUT_ID]++;
        return;
    }
    flow.name = plain_name(meaning);
    chrome_put_ordered(meaning->trace, &flow);
}

/* MXNet writes a Frame with the phases of a context. */
static char phase_of(struct parsed_event *event)
{
    struct text category = json_text(&event->category), suffix = text_of(CATEGORY_FRAME_SUFFIX);
    if ((event->phase != '(' && event->phase != ')') || category.size < suffix.size ||
        memcmp(category.data + category.size - suffix.size, suffix.data, suffix.size) != 0)
        return event->phase;
    return event->phase == '(' ? 'B' : 'E';
}

static void add_other(struct chrome_meaning *meaning)
{
    struct chrome_trace *trace = meaning->trace;
    char phase = phase_of(&meaning->event);
    if (phase == 'M')
        chrome_meaning_add_metadata(meaning);
    else if (!phase || !strchr("XBEbeSFCiInRTpstf", phase))
        trace->skipped_by_phase[phase > ' ' && phase <= '~' ? phase : 0]++;
    else if (!meaning->event.ts.is_valid)
        trace->skipped[SKIPPED_FOR_TIME]++;
    else if (phase == 'B' || phase == 'E')
        add_begin_or_end(meaning, phase == 'B' ? CHROME_BEGIN : CHROME_END);
    else if (phase == 'b' || phase == 'S')
        add_async(meaning, CHROME_ASYNC_BEGIN);
    else if (phase == 'e' || phase == 'F')
        add_async(meaning, CHROME_ASYNC_END);
    else if (phase == 'C')
        add_counter(meaning);
    else if (phase == 's' || phase == 't')
        add_flow(meaning, phase == 's' ? CHROME_FLOW_START : CHROME_FLOW_STEP);
    else if (phase == 'f')
        add_flow(meaning,
                 meaning->event.binds_to_enclosing ? CHROME_FLOW_END : CHROME_FLOW_END_AT_NEXT);
    else
        add_instant(meaning);
}

void chrome_meaning_add(struct chrome_meaning *meaning)
{
    struct chrome_trace *trace = meaning->trace;
    const struct parsed_event *event = &meaning->event;
    if (!event->has_members) /* "{}", which some writers put after their last comma */
        return;
    meaning->has_scanned_args = false;
    if (trace->event_count++ < FINGERPRINTED_EVENTS)
        trace->fingerprint = hash_mix(trace->fingerprint,
                                      (uint64_t)event->ts.ns ^ (uint64_t)event->pid.number << 32);
    if (LIKELY(event->phase == 'X' && event->ts.is_valid))
        add_whole_span(meaning);
    else
        add_other(meaning);
}
