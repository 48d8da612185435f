/* Makes spans of begins and ends, which come sorted by their thread or async id, and then by time.
 */
#include <stdlib.h>

#include "base/array.h"
#include "base/progress.h"
#include "format/chrome/chrome_mxnet.h"

/* How far an end looks for a begin of its own name, so that a bad file is not quadratic. */
enum { MAX_SEARCH = 1024 };

struct pairing {
    struct chrome_trace *trace;
    struct mxnet_threads mxnet;
    struct chrome_item *open;
    size_t open_count;
    size_t open_capacity;
    struct buffer joined;
};

/* An async span may outlast anything on the thread that began it, so it goes with its category. */
static uint32_t async_thread(struct chrome_trace *trace, const struct chrome_item *span)
{
    struct text category = text_of(trace->names.names[span->name].category);
    uint32_t thread =
        chrome_trace_thread(trace, &trace->processes[trace->threads[span->thread].process],
                            (int64_t)hash_text(0, category), true);
    if (thread != NO_THREAD && !trace->threads[thread].name)
        chrome_trace_label(trace, &trace->threads[thread].name,
                           category.size ? category : text_of("async"));
    return thread;
}

static void pass_on(struct pairing *pairing, struct chrome_item item, enum chrome_kind kind)
{
    bool is_async = item.kind == CHROME_ASYNC_BEGIN;
    item.kind = kind;
    if ((kind == CHROME_INTEGER_SAMPLE || kind == CHROME_DOUBLE_SAMPLE) &&
        (item.name = chrome_trace_series_name(pairing->trace, item.name)) == NO_NAME)
        return;
    if (pairing->trace->is_mxnet)
        mxnet_move(&pairing->mxnet, &item);
    else if (is_async)
        item.thread = async_thread(pairing->trace, &item);
    chrome_put_ordered(pairing->trace, &item);
}

static void leave_unfinished(struct pairing *pairing)
{
    for (size_t i = 0; i < pairing->open_count; i++)
        pass_on(pairing, pairing->open[i], CHROME_UNFINISHED);
    pairing->open_count = 0;
}

static void begin(struct pairing *pairing, const struct chrome_item *item)
{
    if (pairing->open_count == STREAM_MAX_OPEN)
        pass_on(pairing, *item, CHROME_UNFINISHED);
    else if (ARRAY_RESERVE(pairing->open, pairing->open_capacity, pairing->open_count + 1))
        pairing->open[pairing->open_count++] = *item;
    else
        pairing->trace->out_of_memory = true;
}

/* An "E" closes the innermost "B", whatever their names. An "e" closes the latest "b" of its name,
 * and so do MXNet's "E"s, as its operators overlap on a thread. */
static struct chrome_item *find_begin(struct pairing *pairing, const struct chrome_item *end)
{
    const struct chrome_trace *trace = pairing->trace;
    bool is_by_name =
        (end->kind == CHROME_ASYNC_END || trace->is_mxnet) && trace->names.names[end->name].name[0];
    for (size_t depth = 1; depth <= MIN(pairing->open_count, MAX_SEARCH); depth++)
        if (!is_by_name || pairing->open[pairing->open_count - depth].name == end->name)
            return &pairing->open[pairing->open_count - depth];
    return NULL;
}

static uint64_t join_args(struct pairing *pairing, uint64_t first, uint64_t second)
{
    if (!first || !second)
        return first | second;
    const uint64_t places[] = {first, second};
    buffer_clear(&pairing->joined);
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        struct cursor run = spool_get(&pairing->trace->spool, places[i]);
        buffer_append(&pairing->joined, run.at, cursor_left(&run));
    }
    pairing->trace->out_of_memory |= pairing->joined.failed;
    return spool_put(&pairing->trace->spool, pairing->joined.data, pairing->joined.size);
}

static void end(struct pairing *pairing, const struct chrome_item *item)
{
    struct chrome_item *open = find_begin(pairing, item);
    if (!open) {
        pairing->trace->skipped[item->kind == CHROME_END ? SKIPPED_END : SKIPPED_ASYNC_END]++;
        return;
    }
    struct chrome_item span = *open;
    memmove(open, open + 1, (size_t)(pairing->open + --pairing->open_count - open) * sizeof *open);
    span.duration_ns = item->time_ns - span.time_ns;
    span.order = chrome_order_children_first(item->order); /* as if written whole, at its end */
    span.value = join_args(pairing, span.value, item->value);
    if (span.duration_ns < EVENT_TIME_LIMIT_NS)
        pass_on(pairing, span, CHROME_SPAN);
    else
        pairing->trace->skipped[SKIPPED_FOR_TIME]++;
}

void chrome_pair(struct chrome_trace *trace, const char *path)
{
    struct pairing pairing = {.trace = trace, .mxnet.trace = trace};
    if (trace->is_mxnet)
        mxnet_threads_init(&pairing.mxnet);
    struct chrome_item item;
    for (uint64_t group = 0, done = 0; chrome_take_unpaired(trace, &item); group = item.group) {
        if (++done % CHROME_ITEMS_A_REPORT == 0)
            progress_show("pairing events of", path, done, trace->unpaired_count);
        if (item.group != group)
            leave_unfinished(&pairing);
        if (trace->is_mxnet && mxnet_is_second_copy(trace, &item))
            continue;
        if (item.kind == CHROME_BEGIN || item.kind == CHROME_ASYNC_BEGIN)
            begin(&pairing, &item);
        else if (item.kind == CHROME_END || item.kind == CHROME_ASYNC_END)
            end(&pairing, &item);
        else
            pass_on(&pairing, item, item.kind);
    }
    leave_unfinished(&pairing);
    mxnet_threads_free(&pairing.mxnet);
    free(pairing.open);
    buffer_free(&pairing.joined);
}
