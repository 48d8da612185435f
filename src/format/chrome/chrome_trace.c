#include "format/chrome/chrome_trace.h"

#include <stdlib.h>

#include "base/array.h"

enum { SORT_BUDGET_BYTES = 16 * MIB };
enum { NAME_BITS = 24, KIND_BITS = 4, ORDER_BITS = 36, GROUP_BITS = 24 };

/* Within a moment, unfinished spans come first, then the others from the longest, then points. */
#define RANK_OF_POINTS UINT64_MAX
#define RANK_OF_SHORTEST (RANK_OF_POINTS - 1)

struct unpaired_record {
    uint64_t group;
    uint64_t time;
    uint64_t identity; /* order, kind and name */
    uint64_t value;
    uint64_t thread;
};

struct ordered_record {
    uint64_t place; /* process and thread */
    uint64_t time;
    uint64_t rank;
    uint64_t identity;
    uint64_t value; /* for a span, with its group below it */
};

bool chrome_trace_init(struct chrome_trace *trace)
{
    *trace = (struct chrome_trace){
        .unpaired = sorter_create(sizeof(struct unpaired_record), 3, SORT_BUDGET_BYTES),
        .ordered = sorter_create(sizeof(struct ordered_record), 4, SORT_BUDGET_BYTES),
        .from_ns = -1,
        .to_ns = -1};
    name_table_init(&trace->names);
    return trace->unpaired && trace->ordered;
}

void chrome_trace_free(struct chrome_trace *trace)
{
    for (size_t i = 0; i < trace->process_count; i++) {
        free(trace->processes[i].name);
        free(trace->processes[i].label);
        free(trace->processes[i].host);
    }
    for (size_t i = 0; i < trace->thread_count; i++)
        free(trace->threads[i].name);
    free(trace->processes);
    free(trace->threads);
    free(trace->series);
    free(trace->host);
    hash_index_free(&trace->process_index);
    hash_index_free(&trace->thread_index);
    sorter_destroy(trace->unpaired);
    sorter_destroy(trace->ordered);
    spool_free(&trace->spool);
    name_table_free(&trace->names);
}

bool chrome_trace_check(const struct chrome_trace *trace, struct error *error)
{
    return (!trace->out_of_memory || error_no_memory(error)) &&
           (!trace->unpaired || sorter_check(trace->unpaired, error)) &&
           sorter_check(trace->ordered, error) && spool_check(&trace->spool, error);
}

/* ---- Names, processes and threads ---- */

uint32_t chrome_trace_name(struct chrome_trace *trace, struct name_key key)
{
    size_t count = trace->names.count;
    uint32_t name = name_table_find(&trace->names, key);
    if (LIKELY(name != NO_NAME))
        return name;
    if (count >= CHROME_MAX_NAMES || trace->name_bytes >= CHROME_MAX_NAME_BYTES) {
        key =
            (struct name_key){text_of(CATEGORY_PROFILER), text_of(NAME_FOLDED), text_of(""), false};
        trace->folded_names++;
    }
    name = name_table_intern(&trace->names, key);
    if (trace->names.count > count) {
        const struct name *held = &trace->names.names[name]; /* repair may have lengthened it */
        trace->name_bytes += strlen(held->category) + strlen(held->name) + strlen(held->device);
    }
    trace->out_of_memory |= name == NO_NAME;
    return name;
}

/* A stand-in has the key where a device would be. */
uint32_t chrome_trace_series(struct chrome_trace *trace, struct name_key counter, struct text key)
{
    uint32_t name = chrome_trace_name(trace, counter);
    counter.device = key;
    uint32_t series = chrome_trace_name(trace, counter);
    if (name == NO_NAME || series == NO_NAME ||
        !ARRAY_RESERVE(trace->series, trace->series_capacity, (size_t)name + 1)) {
        trace->out_of_memory = true;
        return NO_NAME;
    }
    uint32_t *known = &trace->series[name];
    *known = !*known || *known == series + 1 ? series + 1 : CHROME_SEVERAL_SERIES;
    return series;
}

uint32_t chrome_trace_series_name(struct chrome_trace *trace, uint32_t series)
{
    struct name held = trace->names.names[series];
    struct name_key key = {text_of(held.category), text_of(held.name), text_of(""), false};
    uint32_t name = chrome_trace_name(trace, key);
    if (!held.device[0] || name >= trace->series_capacity ||
        trace->series[name] != CHROME_SEVERAL_SERIES)
        return name;
    struct buffer spelling = {0};
    buffer_printf(&spelling, "%s %s", held.name, held.device);
    key.name = text_of(buffer_text(&spelling));
    name = chrome_trace_name(trace, key);
    trace->out_of_memory |= spelling.failed;
    buffer_free(&spelling);
    return name;
}

static struct chrome_process *add_process(struct chrome_trace *trace, int64_t pid)
{
    size_t at = trace->process_count;
    if (at >= CHROME_MAX_THREADS)
        return NULL;
    if (!ARRAY_RESERVE(trace->processes, trace->process_capacity, at + 1)) {
        trace->out_of_memory = true;
        return NULL;
    }
    trace->processes[at] =
        (struct chrome_process){.pid = pid, .current_image = (uint32_t)at, .latest_ns = INT64_MIN};
    return &trace->processes[trace->process_count++];
}

static struct chrome_process *first_image_of(struct chrome_trace *trace, int64_t pid)
{
    uint64_t hash = hash_mix(0, (uint64_t)pid);
    struct hash_search search = hash_search_for(hash);
    for (uint32_t at; hash_index_next(&trace->process_index, &search, &at);)
        if (trace->processes[at].pid == pid)
            return &trace->processes[at];
    struct chrome_process *process = add_process(trace, pid);
    if (process && !hash_index_add(&trace->process_index, hash, process->current_image))
        trace->out_of_memory = true;
    return process;
}

struct chrome_process *chrome_trace_process(struct chrome_trace *trace, int64_t pid)
{
    struct chrome_process *first = first_image_of(trace, pid);
    return first ? &trace->processes[first->current_image] : NULL;
}

struct chrome_process *chrome_trace_next_image(struct chrome_trace *trace, int64_t pid)
{
    struct chrome_process *first = first_image_of(trace, pid);
    size_t first_at = first ? (size_t)(first - trace->processes) : 0;
    struct chrome_process *next = first ? add_process(trace, pid) : NULL;
    if (next)
        trace->processes[first_at].current_image = next->current_image;
    return next;
}

uint32_t chrome_trace_thread(struct chrome_trace *trace, const struct chrome_process *process,
                             int64_t tid, bool is_async)
{
    if (!process)
        return NO_THREAD;
    struct chrome_thread wanted = {(uint32_t)(process - trace->processes), is_async, tid, NULL};
    uint64_t hash = hash_mix(hash_mix(0, wanted.process), (uint64_t)tid);
    struct hash_search search = hash_search_for(hash);
    uint32_t at;
    while (hash_index_next(&trace->thread_index, &search, &at))
        if (trace->threads[at].tid == tid && trace->threads[at].process == wanted.process &&
            trace->threads[at].is_async == is_async)
            return at;
    at = (uint32_t)trace->thread_count;
    if (at >= CHROME_MAX_THREADS)
        return NO_THREAD;
    if (!ARRAY_RESERVE(trace->threads, trace->thread_capacity, at + 1) ||
        !hash_index_add(&trace->thread_index, hash, at)) {
        trace->out_of_memory = true;
        return NO_THREAD;
    }
    trace->threads[trace->thread_count++] = wanted;
    return at;
}

void chrome_trace_label(struct chrome_trace *trace, char **label, struct text text)
{
    if (!text.size)
        return;
    free(*label);
    text.size = utf8_prefix(text, CHROME_MAX_LABEL_BYTES);
    *label = text_duplicate(text);
    trace->out_of_memory |= !*label;
}

/* ---- Records ---- */

static uint64_t low_bits(uint64_t word, int count)
{
    return word & (((uint64_t)1 << count) - 1);
}

uint64_t chrome_order_children_first(uint64_t place_in_file)
{
    return low_bits(~place_in_file, ORDER_BITS);
}

static uint64_t identity_of(const struct chrome_item *item)
{
    return (item->order << KIND_BITS | item->kind) << NAME_BITS | item->name;
}

static struct chrome_item item_with(uint64_t identity, uint64_t time)
{
    return (struct chrome_item){.kind =
                                    (enum chrome_kind)low_bits(identity >> NAME_BITS, KIND_BITS),
                                .name = (uint32_t)low_bits(identity, NAME_BITS),
                                .time_ns = (int64_t)sorter_key_of_signed((int64_t)time),
                                .order = identity >> (NAME_BITS + KIND_BITS)};
}

static bool is_placed(struct chrome_trace *trace, const struct chrome_item *item)
{
    bool is_past_limit =
        item->thread == NO_THREAD ||
        (item->kind == CHROME_UNFINISHED && ++trace->unfinished_count > CHROME_MAX_UNFINISHED);
    trace->skipped[SKIPPED_PAST_LIMIT] += is_past_limit;
    return !is_past_limit && item->name != NO_NAME;
}

void chrome_put_unpaired(struct chrome_trace *trace, const struct chrome_item *item)
{
    trace->unpaired_count++;
    if (is_placed(trace, item))
        sorter_add(trace->unpaired,
                   &(struct unpaired_record){item->group, sorter_key_of_signed(item->time_ns),
                                             identity_of(item), item->value, item->thread});
}

bool chrome_take_unpaired(struct chrome_trace *trace, struct chrome_item *item)
{
    const struct unpaired_record *record = sorter_next(trace->unpaired);
    if (!record)
        return false;
    *item = item_with(record->identity, record->time);
    item->group = record->group;
    item->value = record->value;
    item->thread = (uint32_t)record->thread;
    return true;
}

void chrome_put_ordered(struct chrome_trace *trace, const struct chrome_item *item)
{
    if (!is_placed(trace, item))
        return;
    uint32_t process_at = trace->threads[item->thread].process;
    struct chrome_process *process = &trace->processes[process_at];
    struct ordered_record record = {(uint64_t)process_at << 32 | item->thread,
                                    sorter_key_of_signed(item->time_ns), RANK_OF_POINTS,
                                    identity_of(item), item->value};
    if (item->kind <= CHROME_UNFINISHED) {
        record.rank = (item->kind == CHROME_SPAN ? RANK_OF_SHORTEST : EVENT_TIME_LIMIT_NS) -
                      (uint64_t)item->duration_ns;
        record.value = item->value << GROUP_BITS | low_bits(item->group, GROUP_BITS);
    }
    sorter_add(trace->ordered, &record);
    trace->ordered_count++;
    trace->earliest_ns = MIN(trace->earliest_ns, item->time_ns);
    process->latest_ns = MAX(process->latest_ns, item->time_ns + item->duration_ns);
    process->has_unfinished |= item->kind == CHROME_UNFINISHED;
}

bool chrome_take_ordered(struct chrome_trace *trace, struct chrome_item *item)
{
    const struct ordered_record *record = sorter_next(trace->ordered);
    if (!record)
        return false;
    *item = item_with(record->identity, record->time);
    item->thread = (uint32_t)record->place;
    item->value = record->value;
    if (item->kind <= CHROME_UNFINISHED) {
        item->duration_ns =
            (int64_t)((item->kind == CHROME_SPAN ? RANK_OF_SHORTEST : EVENT_TIME_LIMIT_NS) -
                      record->rank);
        item->value = record->value >> GROUP_BITS;
        item->group = low_bits(record->value, GROUP_BITS);
    }
    return true;
}
