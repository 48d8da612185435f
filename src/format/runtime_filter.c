#include "format/runtime_filter.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/compiler.h"

enum { ONNX_MOST_EVENTS = 1000000 }; /* it drops the rest */

#define ONNX_KERNEL_SUFFIX "_kernel_time"

static uint32_t intern(struct runtime_filter *filter, struct name_key key)
{
    uint32_t name = name_table_intern(&filter->names, key);
    filter->relay.out_of_memory |= name == NO_NAME;
    return name;
}

/* ---- MXNet ---- */

/* A graph's operators are in brackets, with commas between those that ran as one. */
static uint32_t mxnet_name(struct runtime_filter *filter, const struct name *name)
{
    struct name_key key = name_key_of(name);
    if (strcmp(name->category, CATEGORY_OPERATOR) == 0 && name->name[0] == '[') {
        key.symbolic = true;
        if (!strchr(name->name, ',') && text_has_suffix(name->name, "]"))
            key.name = (struct text){key.name.data + 1, key.name.size - 2};
    }
    return intern(filter, key);
}

/* ---- ONNX Runtime ---- */

static const char *string_arg(const struct stream *in, const struct args *args, const char *key)
{
    for (uint32_t i = 0; args && i < args->count; i++)
        if (args->items[i].type == ARG_STRING &&
            strcmp(in->names->names[args->items[i].key].name, key) == 0)
            return args->items[i].string.data;
    return "";
}

/* A node's other events are the fences of older versions, which take no time. */
static uint32_t onnx_name(struct runtime_filter *filter, const struct stream *in,
                          const struct name *name, const struct args *args)
{
    const char *type = string_arg(in, args, "op_name");
    if (strcmp(name->category, "Session") == 0 && !filter->facts->wants_api)
        return NO_NAME;
    if (strcmp(name->category, "Node") != 0 || !type[0])
        return intern(filter, name_key_of(name));
    if (!text_has_suffix(name->name, ONNX_KERNEL_SUFFIX))
        return NO_NAME;
    /* It does not say which of several accelerators a provider uses. */
    bool is_cpu = strcmp(string_arg(in, args, "provider"), "CPUExecutionProvider") == 0;
    return intern(filter, (struct name_key){text_of(CATEGORY_OPERATOR), text_of(type),
                                            text_of(is_cpu ? "cpu/0" : ""), true});
}

/* From [{"float":[2,3]},{"int64":[]}] to [[2, 3], []] and [float, int64]. */
static void spell_inputs(const char *inputs, struct buffer *shapes, struct buffer *dtypes)
{
    buffer_clear(shapes);
    buffer_clear(dtypes);
    buffer_put_char(shapes, '[');
    buffer_put_char(dtypes, '[');
    const char *separator = "";
    for (const char *at = inputs; (at = strstr(at, "{\"")); separator = ", ") {
        at += strlen("{\"");
        buffer_put_text(dtypes, separator);
        buffer_append(dtypes, at, strcspn(at, "\""));
        buffer_put_text(shapes, separator);
        for (at += strcspn(at, "["); *at && *at != '}'; at++)
            buffer_append(shapes, *at == ',' ? ", " : at, *at == ',' ? 2 : 1);
    }
    buffer_put_char(shapes, ']');
    buffer_put_char(dtypes, ']');
}

static void add_arg(struct runtime_filter *filter, struct args **args, const char *key,
                    struct text value)
{
    uint32_t name =
        intern(filter, (struct name_key){text_of(""), text_of(key), text_of(""), false});
    if (name != NO_NAME && !args_set(args, (struct arg){name, ARG_STRING, .string = value}))
        filter->relay.out_of_memory = true;
}

static struct args *onnx_args(struct runtime_filter *filter, const struct stream *in,
                              const struct event *span)
{
    struct args *args = NULL;
    const char *name = in->names->names[span->name].name;
    const char *inputs = string_arg(in, span->span.args, "input_type_shape");
    if (filter->relay.next->ignores_args || !text_has_suffix(name, ONNX_KERNEL_SUFFIX))
        return NULL;
    add_arg(filter, &args, "node", (struct text){name, strlen(name) - strlen(ONNX_KERNEL_SUFFIX)});
    add_arg(filter, &args, "provider", text_of(string_arg(in, span->span.args, "provider")));
    if (filter->facts->wants_shapes && inputs[0]) {
        spell_inputs(inputs, &filter->shapes, &filter->dtypes);
        add_arg(filter, &args, "shapes", text_of(buffer_text(&filter->shapes)));
        add_arg(filter, &args, "dtypes", text_of(buffer_text(&filter->dtypes)));
    }
    return args;
}

/* A node is named after an argument, and a begin has none: its span is later in the batch, or else
 * still open. */
static const struct args *args_of_begin(const struct track *track, const struct event *begin,
                                        const struct event *end)
{
    for (const struct event *event = begin + 1; event < end; event++)
        if (event->kind == EVENT_SPAN && !(event->flags & SPAN_REPORTED) &&
            event->span.id == begin->span.id)
            return event->span.args;
    for (size_t at = track->open_count; at > 0 && track->open[at - 1].id >= begin->span.id; at--)
        if (track->open[at - 1].id == begin->span.id)
            return track->open[at - 1].args;
    return NULL;
}

/* ---- Both ---- */

static int64_t our_time(const struct runtime_filter *filter, int64_t time_ns)
{
    return MIN(time_ns + filter->facts->base_ns, EVENT_TIME_LIMIT_NS - 1);
}

static void pass_event(struct runtime_filter *filter, const struct stream *in, struct track *twin,
                       const struct event *event, const struct args *args)
{
    struct event ours = *event;
    const struct name *name = &in->names->names[event->name];
    ours.time_ns = our_time(filter, event->time_ns);
    int64_t start_ns =
        event->kind == EVENT_SPAN ? our_time(filter, event->span.start_ns) : ours.time_ns;
    if (start_ns < filter->facts->since_ns)
        return;
    ours.name = filter->is_mxnet ? mxnet_name(filter, name) : onnx_name(filter, in, name, args);
    if (ours.name == NO_NAME)
        return;
    stream_cover(filter->relay.out, start_ns);
    stream_cover(filter->relay.out, ours.time_ns);
    if (event->kind == EVENT_SPAN) {
        ours.span.args = filter->is_mxnet ? NULL : onnx_args(filter, in, event);
        relay_span(&filter->relay, twin, &ours, start_ns, ours.time_ns);
        args_free(ours.span.args);
        return;
    }
    if (event->kind == EVENT_COUNTER)
        ours.allocation = NULL; /* its names would be the file's */
    relay_moment(&filter->relay, twin, &ours);
}

static struct track *twin_of(struct runtime_filter *filter, const struct stream *in,
                             const struct track *track)
{
    if (track == in->process_track || track->id >= TRACK_FIRST_REPORTED_ID)
        return relay_follow_track(&filter->relay, in, track);
    char name[64];
    if (filter->is_mxnet)
        snprintf(name, sizeof name, "MXNet %s", track->name ? track->name : "thread");
    else
        snprintf(name, sizeof name, "ONNX Runtime thread %" PRId64, track->tid);
    struct track renamed = {.slot = track->slot,
                            .id = track->id,
                            .tid = TRACK_FIRST_GUEST_TID + (track->tid & (TRACK_GUEST_TIDS - 1)),
                            .name = name};
    return relay_follow_track(&filter->relay, in, &renamed);
}

static void write_events(struct sink *sink, const struct stream *in, const struct track *track,
                         const struct event *events, size_t count)
{
    struct runtime_filter *filter = CONTAINER_OF(sink, struct runtime_filter, sink);
    struct track *twin = twin_of(filter, in, track);
    for (const struct event *event = events; twin && event < events + count; event++) {
        filter->span_count += event->kind == EVENT_SPAN;
        if (event->kind == EVENT_BEGIN && !filter->is_mxnet) {
            pass_event(filter, in, twin, event, args_of_begin(track, event, events + count));
        } else if (event->kind == EVENT_SPAN) {
            pass_event(filter, in, twin, event, event->span.args);
        } else if (event->kind == EVENT_BEGIN || event->kind == EVENT_COUNTER ||
                   event->kind == EVENT_INSTANT) {
            pass_event(filter, in, twin, event, NULL);
        } else if (event->kind == EVENT_TRACK_END) {
            twin = filter->relay.twins[track->slot] = NULL;
        }
    }
}

/* The file's next process goes into the same stream, on tracks of its own. */
static void end_source(struct sink *sink, const struct stream *in)
{
    struct relay *relay = &CONTAINER_OF(sink, struct runtime_filter, sink)->relay;
    relay->out->damaged |= in->damaged;
    for (size_t slot = 0; slot < relay->twin_capacity; slot++)
        relay->twins[slot] = NULL;
}

bool runtime_filter_init(struct runtime_filter *filter, const struct runtime_facts *facts,
                         struct sink *next)
{
    *filter = (struct runtime_filter){.sink = {.write = write_events, .end = end_source},
                                      .facts = facts,
                                      .is_mxnet = strcmp(facts->runtime, "mxnet") == 0,
                                      .relay.next = next};
    name_table_init(&filter->names);
    filter->relay.out = stream_create(next, &filter->names);
    if (!filter->relay.out)
        return false;
    stream_set_process(filter->relay.out, facts->pid, text_of(facts->host), text_of(facts->name));
    filter->relay.out->process.is_guest = true;
    filter->relay.out->process.rank = facts->rank;
    return true;
}

bool runtime_filter_finish(struct runtime_filter *filter, bool is_damaged)
{
    struct stream *out = filter->relay.out;
    out->damaged |= is_damaged || (!filter->is_mxnet && filter->span_count >= ONNX_MOST_EVENTS);
    if (out->damaged || out->from_ns <= out->to_ns)
        stream_finish(out);
    bool ok = !filter->relay.out_of_memory && !out->out_of_memory && !filter->shapes.failed &&
              !filter->dtypes.failed;
    relay_free(&filter->relay);
    name_table_free(&filter->names);
    buffer_free(&filter->shapes);
    buffer_free(&filter->dtypes);
    return ok;
}
