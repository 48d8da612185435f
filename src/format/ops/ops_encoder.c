#include "format/ops/ops_encoder.h"

#include <stdlib.h>

#include "base/array.h"

struct ops_encoded_name {
    uint32_t stamp;
    uint32_t number;
};

struct ops_encoded_track {
    uint32_t stamp;
    uint32_t number;
    uint64_t uid;
    uint64_t next_span_id;
};

/* Never 0, which is what a new entry holds. */
static uint32_t stamp_of(const struct ops_encoder *encoder)
{
    return encoder->block << 1 | 1;
}

static NOINLINE uint32_t define_name(struct ops_encoder *encoder, const struct stream *stream,
                                     uint32_t id)
{
    if (!ARRAY_RESERVE(encoder->names, encoder->name_capacity, id + 1)) {
        encoder->definitions.failed = true;
        return 0;
    }
    const struct name *name = &stream->names->names[id];
    struct buffer body = {0};
    buffer_put_string(&body, name->category);
    buffer_put_string(&body, name->name);
    buffer_put_string(&body, name->device);
    buffer_put_varint(&body, name->symbolic ? OPS_NAME_SYMBOLIC : 0);
    ops_put_record(&encoder->definitions, OPS_NAME, &body);
    buffer_free(&body);
    encoder->names[id] = (struct ops_encoded_name){stamp_of(encoder), encoder->name_count};
    return encoder->name_count++;
}

static ALWAYS_INLINE uint32_t name_number(struct ops_encoder *encoder, const struct stream *stream,
                                          uint32_t id)
{
    if (LIKELY(id < encoder->name_capacity && encoder->names[id].stamp == stamp_of(encoder)))
        return encoder->names[id].number;
    return define_name(encoder, stream, id);
}

static uint32_t define_track(struct ops_encoder *encoder, const struct track *track)
{
    buffer_put_varint(&encoder->scratch, track->id);
    buffer_put_signed(&encoder->scratch, track->tid);
    buffer_put_string(&encoder->scratch, track->name);
    ops_put_record(&encoder->definitions, OPS_TRACK, &encoder->scratch);
    return encoder->track_count++;
}

static struct ops_encoded_track *track_entry(struct ops_encoder *encoder, const struct track *track,
                                             bool *is_new)
{
    if (!ARRAY_RESERVE(encoder->tracks, encoder->track_capacity, track->slot + 1)) {
        encoder->definitions.failed = true;
        return NULL;
    }
    struct ops_encoded_track *entry = &encoder->tracks[track->slot];
    *is_new = entry->stamp != stamp_of(encoder) || entry->uid != track->uid;
    if (*is_new)
        *entry = (struct ops_encoded_track){stamp_of(encoder), define_track(encoder, track),
                                            track->uid, track->next_span_id};
    return entry;
}

static void put_arg(struct ops_encoder *encoder, const struct stream *stream, const struct arg *arg)
{
    buffer_put_varint(&encoder->scratch, name_number(encoder, stream, arg->key));
    arg_encode_value(arg, &encoder->scratch);
}

static void put_counted_args(struct ops_encoder *encoder, const struct stream *stream,
                             const struct args *args)
{
    buffer_put_varint(&encoder->scratch, args ? args->count : 0);
    for (uint32_t i = 0; args && i < args->count; i++)
        put_arg(encoder, stream, &args->items[i]);
}

static void put_open_spans(struct ops_encoder *encoder, const struct stream *stream,
                           const struct track *track)
{
    bool is_new;
    const struct ops_encoded_track *entry = track_entry(encoder, track, &is_new);
    struct buffer *body = &encoder->scratch;
    for (const struct open_span *span = track->open;
         entry && span < track->open + track->open_count; span++) {
        if (span->state == OPEN_ENDED)
            continue;
        buffer_put_varint(body, entry->number);
        buffer_put_varint(body, track->next_span_id - span->id);
        buffer_put_varint(body, name_number(encoder, stream, span->name));
        buffer_put_varint(body, (uint64_t)span->start_ns);
        bool is_nested = span->state == OPEN_NESTED;
        buffer_put_varint(body, is_nested ? (uint64_t)(track->covered_ns - span->covered_ns) : 0);
        buffer_put_varint(body, is_nested ? 0 : OPS_OPEN_DETACHED);
        put_counted_args(encoder, stream, span->args);
        ops_put_record(&encoder->open_spans, OPS_OPEN_SPAN, body);
    }
}

void ops_encoder_restart(struct ops_encoder *encoder, const struct stream *stream)
{
    struct buffer *buffers[] = {&encoder->definitions, &encoder->open_spans, &encoder->runs,
                                &encoder->codes,       &encoder->deltas,     &encoder->extras};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_clear(buffers[i]);
    encoder->block++;
    encoder->worth = 0;
    encoder->name_count = encoder->track_count = 0;
    encoder->run_track_uid = 0;
    for (size_t slot = 0; stream && slot < stream->track_count; slot++)
        if (stream->tracks[slot] && stream->tracks[slot]->open_count)
            put_open_spans(encoder, stream, stream->tracks[slot]);
}

static size_t varint_size(uint64_t value)
{
    char bytes[VARINT_MAX_BYTES];
    return (size_t)(varint_write(bytes, value) - bytes);
}

/* Its size is worked out first, so that the columns are copied only once. */
static void end_run(struct ops_encoder *encoder, struct buffer *out)
{
    struct buffer *columns[] = {&encoder->codes, &encoder->deltas, &encoder->extras};
    encoder->run_track_uid = 0;
    if (!encoder->codes.size && !encoder->codes.failed)
        return;
    size_t size = varint_size(encoder->run_track) + varint_size((uint64_t)encoder->run_base_ns);
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        size += varint_size(columns[i]->size) + columns[i]->size;
    buffer_put_varint(out, OPS_RUN);
    buffer_put_varint(out, size);
    buffer_put_varint(out, encoder->run_track);
    buffer_put_varint(out, (uint64_t)encoder->run_base_ns);
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        buffer_put_nested(out, columns[i]);
}

static void start_run(struct ops_encoder *encoder, const struct track *track, uint32_t number)
{
    end_run(encoder, &encoder->runs);
    encoder->run_track_uid = track->uid;
    encoder->run_track = number;
    encoder->run_has_time = false;
    encoder->run_base_ns = encoder->run_time_ns = 0;
    encoder->previous = (struct ops_previous){0};
}

static void put_extra(struct ops_encoder *encoder, enum ops_extra type)
{
    buffer_put_char(&encoder->codes, OPS_CODE_EXTRA);
    ops_put_record(&encoder->extras, type, &encoder->scratch);
}

static void put_extra_time(struct ops_encoder *encoder, int64_t time_ns)
{
    buffer_put_signed(&encoder->scratch, time_ns - encoder->previous.time_ns);
    encoder->previous.time_ns = time_ns;
}

static void put_step(struct ops_encoder *encoder, uint32_t code, int64_t time_ns)
{
    if (!encoder->run_has_time)
        encoder->run_base_ns = encoder->run_time_ns = time_ns;
    encoder->run_has_time = true;
    buffer_put_varint(&encoder->codes, code);
    buffer_put_varint(&encoder->deltas, (uint64_t)(time_ns - encoder->run_time_ns));
    encoder->run_time_ns = time_ns;
}

static void put_selection(struct ops_encoder *encoder, const struct ops_encoded_track *entry,
                          uint64_t span_id)
{
    buffer_put_varint(&encoder->scratch, entry->next_span_id - span_id);
    put_extra(encoder, OPS_EXTRA_SELECT);
}

static void put_args(struct ops_encoder *encoder, const struct stream *stream,
                     const struct args *args)
{
    for (uint32_t i = 0; args && i < args->count; i++) {
        put_arg(encoder, stream, &args->items[i]);
        put_extra(encoder, OPS_EXTRA_ARG);
    }
}

static void put_span_end(struct ops_encoder *encoder, const struct stream *stream,
                         const struct ops_encoded_track *entry, const struct event *event)
{
    if (!(event->flags & SPAN_LATEST))
        put_selection(encoder, entry, event->span.id);
    put_args(encoder, stream, event->span.args);
    if (event->flags & SPAN_DETACHED) {
        put_extra_time(encoder, event->time_ns);
        put_extra(encoder, OPS_EXTRA_END_DETACHED);
    } else {
        put_step(encoder, OPS_CODE_END, event->time_ns);
    }
}

static void put_moment_and_name(struct ops_encoder *encoder, const struct stream *stream,
                                const struct event *event)
{
    put_extra_time(encoder, event->time_ns);
    buffer_put_varint(&encoder->scratch, name_number(encoder, stream, event->name));
}

static void put_difference(struct ops_encoder *encoder, uint64_t *previous, uint64_t value)
{
    buffer_put_signed(&encoder->scratch, (int64_t)(value - *previous));
    *previous = value;
}

static void put_optional_name(struct ops_encoder *encoder, const struct stream *stream, uint32_t id)
{
    buffer_put_varint(&encoder->scratch, id == NO_NAME ? 0 : name_number(encoder, stream, id) + 1);
}

static void put_counter(struct ops_encoder *encoder, const struct stream *stream,
                        const struct event *event)
{
    struct arg value = {.type = event->counter.is_double ? ARG_DOUBLE : ARG_INTEGER,
                        .integer = event->counter.integer};
    put_moment_and_name(encoder, stream, event);
    arg_encode_value(&value, &encoder->scratch);
    put_extra(encoder, OPS_EXTRA_COUNTER);
}

/* The total nearly always follows from the one before, and so is written as its error. */
static void put_allocation(struct ops_encoder *encoder, const struct stream *stream,
                           const struct event *event)
{
    const struct allocation *block = event->allocation;
    struct ops_previous *previous = &encoder->previous;
    put_moment_and_name(encoder, stream, event);
    buffer_put_varint(&encoder->scratch, (block->is_free ? OPS_ALLOCATION_FREE : 0) |
                                             (block->is_reused ? OPS_ALLOCATION_REUSED : 0));
    put_difference(encoder, &previous->address, block->address);
    buffer_put_varint(&encoder->scratch, (uint64_t)block->bytes);
    previous->total_bytes += (uint64_t)(block->is_free ? -block->bytes : block->bytes);
    put_difference(encoder, &previous->total_bytes, (uint64_t)event->counter.integer);
    if (!block->is_free) {
        buffer_put_varint(&encoder->scratch, (uint64_t)(block->actual_bytes - block->bytes));
        put_optional_name(encoder, stream, block->scope);
        put_optional_name(encoder, stream, block->label);
    }
    put_extra(encoder, OPS_EXTRA_ALLOCATION);
}

static void put_reported_span(struct ops_encoder *encoder, const struct stream *stream,
                              const struct event *event)
{
    put_moment_and_name(encoder, stream, event);
    buffer_put_varint(&encoder->scratch, (uint64_t)(event->time_ns - event->span.start_ns));
    put_counted_args(encoder, stream, event->span.args);
    put_extra(encoder, OPS_EXTRA_REPORTED);
}

static void put_event(struct ops_encoder *encoder, const struct stream *stream,
                      struct ops_encoded_track *entry, const struct event *event)
{
    struct buffer *body = &encoder->scratch;
    switch (event->kind) {
    case EVENT_BEGIN:
        entry->next_span_id = event->span.id + 1;
        put_step(encoder, OPS_CODE_FIRST_NAME + name_number(encoder, stream, event->name),
                 event->time_ns);
        break;
    case EVENT_SPAN:
        if (event->flags & SPAN_REPORTED)
            put_reported_span(encoder, stream, event);
        else
            put_span_end(encoder, stream, entry, event);
        break;
    case EVENT_ABANDON:
        put_selection(encoder, entry, event->span.id);
        put_extra(encoder, OPS_EXTRA_ABANDON);
        break;
    case EVENT_COUNTER:
        (event->allocation ? put_allocation : put_counter)(encoder, stream, event);
        break;
    case EVENT_FLOW:
        put_moment_and_name(encoder, stream, event);
        buffer_put_varint(body, event->flow.phase);
        put_difference(encoder, &encoder->previous.flow, event->flow.id);
        put_extra(encoder, OPS_EXTRA_FLOW);
        break;
    case EVENT_INSTANT:
        put_moment_and_name(encoder, stream, event);
        buffer_put_varint(body, event->scope);
        put_counted_args(encoder, stream, event->instant_args);
        put_extra(encoder, OPS_EXTRA_INSTANT);
        break;
    case EVENT_GAP:
        put_extra_time(encoder, event->time_ns);
        buffer_put_varint(body, (uint64_t)(event->time_ns - event->gap.start_ns));
        buffer_put_varint(body, event->gap.dropped);
        put_extra(encoder, OPS_EXTRA_GAP);
        break;
    case EVENT_TRACK_END:
        put_extra(encoder, OPS_EXTRA_TRACK_END);
        break;
    default:
        break;
    }
}

/* Most deltas take one or two bytes, unpredictably, so those two are written without a branch. */
static ALWAYS_INLINE char *put_short_varint(char *at, uint64_t value)
{
    if (UNLIKELY(value >= 1 << 14))
        return varint_write(at, value);
    uint64_t is_long = (value + 0x3f80) >> 14;
    uint16_t bytes = (uint16_t)(value + (value & 0x3f80) + (is_long << 7));
    memcpy(at, &bytes, sizeof bytes);
    return at + 1 + is_long;
}

/* Encodes plain begins and ends, and returns the first event that is anything else. */
static const struct event *put_plain_events(struct ops_encoder *encoder,
                                            struct ops_encoded_track *entry,
                                            const struct event *event, const struct event *end)
{
    size_t room = (size_t)(end - event) * VARINT_MAX_BYTES;
    char *code = buffer_reserve(&encoder->codes, room);
    char *delta = buffer_reserve(&encoder->deltas, room);
    if (!code || !delta || !encoder->run_has_time)
        return event;
    const struct ops_encoded_name *names = encoder->names;
    size_t name_capacity = encoder->name_capacity;
    uint32_t stamp = stamp_of(encoder);
    int64_t time_ns = encoder->run_time_ns;
    const struct event *first = event;
    uint64_t next_span_id = entry->next_span_id, begins = 0;
    for (; event < end; event++) {
        if (event->kind == EVENT_BEGIN) {
            if (event->name >= name_capacity || names[event->name].stamp != stamp)
                break;
            code = put_short_varint(code, OPS_CODE_FIRST_NAME + names[event->name].number);
            next_span_id = event->span.id + 1;
            begins++;
        } else if (event->kind == EVENT_SPAN && event->flags == SPAN_LATEST && !event->span.args) {
            *code++ = OPS_CODE_END;
        } else {
            break;
        }
        delta = put_short_varint(delta, (uint64_t)(event->time_ns - time_ns));
        time_ns = event->time_ns;
    }
    entry->next_span_id = next_span_id;
    encoder->worth += (uint64_t)(event - first) - begins;
    encoder->run_time_ns = time_ns;
    encoder->codes.size = (size_t)(code - encoder->codes.data);
    encoder->deltas.size = (size_t)(delta - encoder->deltas.data);
    return event;
}

void ops_encoder_add(struct ops_encoder *encoder, const struct stream *stream,
                     const struct track *track, const struct event *events, size_t count)
{
    bool is_new;
    struct ops_encoded_track *entry = track_entry(encoder, track, &is_new);
    for (size_t i = 0; !entry && i < count; i++)
        encoder->worth += event_worth(&events[i]);
    if (!entry)
        return;
    if (encoder->run_track_uid != track->uid)
        start_run(encoder, track, entry->number);
    const struct event *end = events + count;
    for (const struct event *event = events;
         (event = put_plain_events(encoder, entry, event, end)) < end; event++) {
        if (event->kind == EVENT_TRACK && !is_new)
            define_track(encoder, track);
        put_event(encoder, stream, entry, event);
        encoder->worth += event_worth(event);
    }
}

static void put_open_args(struct ops_encoder *encoder, const struct stream *stream,
                          const struct track *track, const struct open_span *span)
{
    bool is_new;
    const struct ops_encoded_track *entry = track_entry(encoder, track, &is_new);
    if (!entry)
        return;
    if (encoder->run_track_uid != track->uid)
        start_run(encoder, track, entry->number);
    put_selection(encoder, entry, span->id);
    put_args(encoder, stream, span->args);
}

void ops_encoder_add_open_args(struct ops_encoder *encoder, const struct stream *stream)
{
    for (size_t slot = 0; stream->open_count && slot < stream->track_count; slot++) {
        const struct track *track = stream->tracks[slot];
        for (size_t i = 0; track && i < track->open_count; i++)
            if (track->open[i].args && track->open[i].state != OPEN_ENDED)
                put_open_args(encoder, stream, track, &track->open[i]);
    }
}

size_t ops_encoder_size(const struct ops_encoder *encoder)
{
    return encoder->runs.size + encoder->codes.size + encoder->deltas.size + encoder->extras.size;
}

void ops_encoder_finish(struct ops_encoder *encoder, struct buffer *payload)
{
    const struct buffer *parts[] = {&encoder->definitions, &encoder->open_spans, &encoder->runs};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        buffer_append(payload, parts[i]->data, parts[i]->size);
        payload->failed |= parts[i]->failed;
    }
    end_run(encoder, payload);
}

void ops_encoder_free(struct ops_encoder *encoder)
{
    struct buffer *buffers[] = {&encoder->definitions, &encoder->open_spans, &encoder->runs,
                                &encoder->scratch,     &encoder->codes,      &encoder->deltas,
                                &encoder->extras};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_free(buffers[i]);
    free(encoder->names);
    free(encoder->tracks);
}

void ops_put_context(struct buffer *payload, const struct stream *stream, int64_t block_from_ns,
                     bool is_whole)
{
    struct buffer body = {0};
    buffer_put_signed(&body, stream->process.pid);
    buffer_put_string(&body, stream->process.host);
    buffer_put_string(&body, stream->process.name);
    struct rank rank = stream->process.rank;
    buffer_put_varint(&body, (stream->process.has_slow_clock ? OPS_PROCESS_SLOW_CLOCK : 0) |
                                 (rank.is_known ? OPS_PROCESS_RANKED : 0) |
                                 (stream->process.is_guest ? OPS_PROCESS_GUEST : 0));
    if (rank.is_known) {
        buffer_put_varint(&body, rank.number);
        buffer_put_varint(&body, rank.world_size);
    }
    ops_put_record(payload, OPS_PROCESS, &body);

    int64_t from_ns = MIN(stream->from_ns, stream->to_ns);
    buffer_put_varint(&body, (uint64_t)from_ns);
    buffer_put_varint(&body, (uint64_t)MAX(block_from_ns, from_ns));
    buffer_put_varint(&body, (uint64_t)stream->to_ns);
    buffer_put_varint(&body, stream->folded_names);
    buffer_put_varint(&body, (is_whole ? OPS_INTERVAL_WHOLE : 0) |
                                 (stream->damaged ? OPS_INTERVAL_DAMAGED : 0) |
                                 (stream->from_ns > stream->to_ns ? OPS_INTERVAL_EMPTY : 0));
    ops_put_record(payload, OPS_INTERVAL, &body);
    buffer_free(&body);
}
