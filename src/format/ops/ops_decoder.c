#include "format/ops/ops_decoder.h"

#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/clock.h"
#include "format/ops/ops_layout.h"

/* A track's spans are numbered from here, which leaves room for those already open. */
#define FIRST_SPAN_ID ((uint64_t)1 << 62)

struct ops_known_track {
    uint64_t id;
    struct track *track; /* NULL once it has ended */
    uint64_t block;      /* the last that defined it */
    int64_t time_ns;     /* how far it has come in that block, uncorrected */
};

struct run {
    struct ops_known_track *known;
    struct track *track;
    bool has_selection;
    uint64_t selected;
    struct ops_previous previous;
};

int64_t ops_clock_correct(const struct ops_clock *clock, int64_t time_ns)
{
    if (LIKELY(!clock->offset_ns && !clock->drift_ppb))
        return time_ns;
    __int128 drift_ns = ((__int128)time_ns - clock->at_ns) * clock->drift_ppb / NS_PER_S;
    __int128 corrected_ns = drift_ns + time_ns + clock->offset_ns;
    return (int64_t)MAX(0, MIN(corrected_ns, EVENT_TIME_LIMIT_NS - 1));
}

bool ops_find_record(struct cursor payload, unsigned type, struct cursor *body)
{
    while (cursor_left(&payload)) {
        uint64_t found = cursor_varint(&payload);
        *body = cursor_nested(&payload);
        if (found == type)
            return !payload.failed;
    }
    return false;
}

static int64_t read_time(struct cursor *body)
{
    return (int64_t)cursor_varint_below(body, EVENT_TIME_LIMIT_NS);
}

static bool number_next(struct ops_numbering *numbering, uint32_t item)
{
    if (!ARRAY_RESERVE(numbering->items, numbering->capacity, numbering->count + 1))
        return false;
    numbering->items[numbering->count++] = item;
    return true;
}

static uint32_t read_numbered(const struct ops_numbering *numbering, struct cursor *body)
{
    uint64_t number = cursor_varint_below(body, numbering->count);
    return body->failed ? 0 : numbering->items[number];
}

static struct rank read_rank(struct cursor *body)
{
    int64_t number = (int64_t)cursor_varint(body);
    return rank_of(number, (int64_t)cursor_varint(body));
}

struct rank ops_find_rank(struct cursor payload)
{
    struct cursor body;
    if (!ops_find_record(payload, OPS_PROCESS, &body))
        return (struct rank){0};
    cursor_signed(&body);
    cursor_string(&body);
    cursor_string(&body);
    return cursor_varint(&body) & OPS_PROCESS_RANKED ? read_rank(&body) : (struct rank){0};
}

static bool read_process(struct ops_decoder *decoder, struct cursor *body)
{
    int64_t pid = cursor_signed(body);
    struct text host = cursor_string(body), name = cursor_string(body);
    stream_set_process(decoder->stream, pid, host, name);
    uint64_t flags = cursor_varint(body);
    decoder->stream->process.has_slow_clock = flags & OPS_PROCESS_SLOW_CLOCK;
    decoder->stream->process.is_guest = flags & OPS_PROCESS_GUEST;
    if (flags & OPS_PROCESS_RANKED)
        decoder->stream->process.rank = read_rank(body);
    return true;
}

void ops_read_interval(struct cursor *body, const struct ops_clock *clock,
                       struct ops_block_facts *facts)
{
    facts->stream_from_ns = ops_clock_correct(clock, read_time(body));
    facts->from_ns = ops_clock_correct(clock, read_time(body));
    facts->to_ns = ops_clock_correct(clock, read_time(body));
}

static bool read_interval(struct ops_decoder *decoder, struct cursor *body,
                          struct ops_block_facts *facts)
{
    ops_read_interval(body, &decoder->clock, facts);
    decoder->stream->folded_names = cursor_varint(body);
    uint64_t flags = cursor_varint(body);
    facts->is_whole = flags & OPS_INTERVAL_WHOLE;
    decoder->stream->damaged |= (flags & OPS_INTERVAL_DAMAGED) != 0;
    if (!body->failed && !(flags & OPS_INTERVAL_EMPTY)) {
        stream_cover(decoder->stream, facts->from_ns);
        stream_cover(decoder->stream, facts->to_ns);
    }
    return true;
}

static bool read_name(struct ops_decoder *decoder, struct cursor *body)
{
    struct name_key key;
    key.category = cursor_string(body);
    key.name = cursor_string(body);
    key.device = cursor_string(body);
    key.symbolic = cursor_varint(body) & OPS_NAME_SYMBOLIC;
    uint32_t id = name_table_intern(decoder->names, key);
    return id != NO_NAME && number_next(&decoder->block_names, id);
}

static bool find_or_add_track(struct ops_decoder *decoder, uint64_t id, uint32_t *position)
{
    uint64_t hash = hash_mix(0, id);
    struct hash_search search = hash_search_for(hash);
    while (hash_index_next(&decoder->track_index, &search, position))
        if (decoder->tracks[*position].id == id)
            return true;
    *position = (uint32_t)decoder->track_count;
    if (!ARRAY_RESERVE(decoder->tracks, decoder->track_capacity, decoder->track_count + 1) ||
        !hash_index_add(&decoder->track_index, hash, *position))
        return false;
    decoder->tracks[decoder->track_count++].id = id;
    return true;
}

static bool read_track(struct ops_decoder *decoder, struct cursor *body)
{
    uint64_t id = cursor_varint(body);
    int64_t tid = cursor_signed(body);
    struct text name = cursor_string(body);
    uint32_t position;
    if (body->failed || !find_or_add_track(decoder, id, &position))
        return false;
    struct ops_known_track *known = &decoder->tracks[position];
    if (!known->track)
        known->track =
            id ? stream_add_track(decoder->stream, id, tid) : decoder->stream->process_track;
    if (!known->track)
        return false;
    known->track->next_span_id = MAX(known->track->next_span_id, FIRST_SPAN_ID);
    if (known->block != decoder->block) {
        known->block = decoder->block;
        known->time_ns = 0;
        known->track->covered_ns = 0;
    }
    stream_name_track(decoder->stream, known->track, name);
    return number_next(&decoder->block_tracks, position);
}

static struct ops_known_track *read_live_track(struct ops_decoder *decoder, struct cursor *body)
{
    uint32_t position = read_numbered(&decoder->block_tracks, body);
    return !body->failed && decoder->tracks[position].track ? &decoder->tracks[position] : NULL;
}

static bool read_arg(struct ops_decoder *decoder, struct cursor *body, struct arg *arg)
{
    arg->key = read_numbered(&decoder->block_names, body);
    return arg_decode_value(arg, body);
}

static struct args *read_counted_args(struct ops_decoder *decoder, struct cursor *body)
{
    struct args *args = NULL;
    struct arg arg;
    for (uint64_t left = cursor_varint(body); left && !body->failed; left--)
        if (read_arg(decoder, body, &arg))
            args_set(&args, arg);
    return args;
}

static bool read_open_span(struct ops_decoder *decoder, struct cursor *body)
{
    struct ops_known_track *known = read_live_track(decoder, body);
    if (!known || decoder->block_has_runs)
        return false;
    struct open_span span = {0};
    span.key = span.id = known->track->next_span_id - cursor_varint_below(body, FIRST_SPAN_ID);
    span.name = read_numbered(&decoder->block_names, body);
    /* Its children's time is corrected like the rest, as if they had all come first. */
    int64_t start_ns = read_time(body);
    int64_t busy_until_ns =
        start_ns + (int64_t)cursor_varint_below(body, (uint64_t)(EVENT_TIME_LIMIT_NS - start_ns));
    known->time_ns = MAX(known->time_ns, busy_until_ns);
    span.start_ns = ops_clock_correct(&decoder->clock, start_ns);
    span.covered_ns = span.start_ns - ops_clock_correct(&decoder->clock, busy_until_ns);
    span.state = cursor_varint(body) & OPS_OPEN_DETACHED ? OPEN_DETACHED : OPEN_NESTED;
    span.args = read_counted_args(decoder, body);
    if (body->failed || span.key == known->track->next_span_id) {
        args_free(span.args);
        return false;
    }
    return resumption_restore(&decoder->resumption, decoder->stream, known->track, span);
}

/* The span that an end or an argument is about: the selected one, or else the latest. */
static uint64_t current_key(const struct run *run)
{
    const struct track *track = run->track;
    if (run->has_selection)
        return run->selected;
    return track->open_count ? track->open[track->open_count - 1].key : 0;
}

static uint64_t take_key(struct run *run)
{
    uint64_t key = current_key(run);
    run->has_selection = false;
    return key;
}

static int64_t read_extra_time(struct ops_decoder *decoder, struct run *run, struct cursor *body)
{
    int64_t time_ns;
    if (__builtin_add_overflow(run->previous.time_ns, cursor_signed(body), &time_ns) ||
        time_ns < 0 || time_ns >= EVENT_TIME_LIMIT_NS) {
        cursor_fail(body);
        return 0;
    }
    run->previous.time_ns = time_ns;
    return ops_clock_correct(&decoder->clock, time_ns);
}

static void read_counter(struct ops_decoder *decoder, struct run *run, struct cursor *body)
{
    int64_t time_ns = read_extra_time(decoder, run, body);
    struct arg sample;
    if (!read_arg(decoder, body, &sample))
        return;
    struct number value = {.is_double = sample.type == ARG_DOUBLE, .integer = sample.integer};
    if (sample.type == ARG_INTEGER || (value.is_double && isfinite(value.real)))
        stream_counter(decoder->stream, run->track, sample.key, time_ns, value);
}

static void read_instant(struct ops_decoder *decoder, struct run *run, struct cursor *body)
{
    int64_t time_ns = read_extra_time(decoder, run, body);
    uint32_t name = read_numbered(&decoder->block_names, body);
    uint64_t scope = cursor_varint(body);
    struct args *args = cursor_left(body) ? read_counted_args(decoder, body) : NULL;
    if (body->failed)
        args_free(args);
    else
        stream_instant_with(decoder->stream, run->track, name, time_ns,
                            scope < SCOPES ? (enum instant_scope)scope : SCOPE_THREAD, args);
}

static uint64_t read_difference(uint64_t *previous, struct cursor *body)
{
    return *previous += (uint64_t)cursor_signed(body);
}

static uint32_t read_optional_name(const struct ops_decoder *decoder, struct cursor *body)
{
    uint64_t number = cursor_varint_below(body, decoder->block_names.count + 1);
    return number && !body->failed ? decoder->block_names.items[number - 1] : NO_NAME;
}

static void read_allocation(struct ops_decoder *decoder, struct run *run, struct cursor *body)
{
    int64_t time_ns = read_extra_time(decoder, run, body);
    uint32_t name = read_numbered(&decoder->block_names, body);
    uint64_t flags = cursor_varint(body);
    struct allocation block = {.scope = NO_NAME, .label = NO_NAME};
    block.is_free = flags & OPS_ALLOCATION_FREE;
    block.address = read_difference(&run->previous.address, body);
    block.bytes = block.actual_bytes = (int64_t)cursor_varint_below(body, (uint64_t)INT64_MAX + 1);
    run->previous.total_bytes += (uint64_t)(block.is_free ? -block.bytes : block.bytes);
    int64_t total_bytes = (int64_t)read_difference(&run->previous.total_bytes, body);
    if (!block.is_free) {
        block.is_reused = flags & OPS_ALLOCATION_REUSED;
        block.actual_bytes +=
            (int64_t)cursor_varint_below(body, (uint64_t)(INT64_MAX - block.bytes) + 1);
        block.scope = read_optional_name(decoder, body);
        block.label = read_optional_name(decoder, body);
    }
    if (!body->failed)
        stream_allocation(decoder->stream, run->track, name, time_ns, total_bytes, &block);
}

static void read_flow(struct ops_decoder *decoder, struct run *run, struct cursor *body)
{
    int64_t time_ns = read_extra_time(decoder, run, body);
    uint32_t name = read_numbered(&decoder->block_names, body);
    uint64_t phase = cursor_varint(body), id = read_difference(&run->previous.flow, body);
    if (!body->failed && phase < FLOW_PHASES)
        stream_flow(decoder->stream, run->track, name, time_ns, id, (enum flow_phase)phase);
}

static void read_reported_span(struct ops_decoder *decoder, struct run *run, struct cursor *body)
{
    int64_t end_ns = read_extra_time(decoder, run, body);
    uint32_t name = read_numbered(&decoder->block_names, body);
    int64_t length_ns = (int64_t)cursor_varint_below(body, (uint64_t)run->previous.time_ns + 1);
    int64_t start_ns = ops_clock_correct(&decoder->clock, run->previous.time_ns - length_ns);
    struct args *args = read_counted_args(decoder, body);
    if (body->failed)
        args_free(args);
    else
        stream_report(decoder->stream, run->track, name, start_ns, end_ns, args);
}

static void read_gap(struct ops_decoder *decoder, struct run *run, struct cursor *body)
{
    int64_t time_ns = read_extra_time(decoder, run, body);
    int64_t length_ns = read_time(body);
    uint64_t dropped = cursor_varint(body);
    if (!body->failed)
        stream_gap(decoder->stream, MAX(time_ns - length_ns, 0), time_ns, dropped);
}

static bool read_extra(struct ops_decoder *decoder, struct run *run, struct cursor *extras)
{
    struct stream *stream = decoder->stream;
    uint64_t type = cursor_varint(extras);
    struct cursor body = cursor_nested(extras);
    struct arg arg;
    if (type == OPS_EXTRA_SELECT) {
        run->selected = run->track->next_span_id - cursor_varint(&body);
        run->has_selection = true;
    } else if (type == OPS_EXTRA_ARG && read_arg(decoder, &body, &arg)) {
        stream_set_arg(stream, run->track, current_key(run), arg);
    } else if (type == OPS_EXTRA_END_DETACHED) {
        int64_t time_ns = read_extra_time(decoder, run, &body);
        if (!body.failed)
            stream_end_detached(stream, run->track, take_key(run), time_ns);
    } else if (type == OPS_EXTRA_ABANDON) {
        stream_abandon(stream, run->track, take_key(run));
    } else if (type == OPS_EXTRA_COUNTER) {
        read_counter(decoder, run, &body);
    } else if (type == OPS_EXTRA_ALLOCATION) {
        read_allocation(decoder, run, &body);
    } else if (type == OPS_EXTRA_FLOW) {
        read_flow(decoder, run, &body);
    } else if (type == OPS_EXTRA_REPORTED) {
        read_reported_span(decoder, run, &body);
    } else if (type == OPS_EXTRA_INSTANT) {
        read_instant(decoder, run, &body);
    } else if (type == OPS_EXTRA_GAP) {
        read_gap(decoder, run, &body);
    } else if (type == OPS_EXTRA_TRACK_END) {
        if (run->track == stream->process_track || run->track->open_count)
            return false;
        stream_end_track(stream, run->track);
        run->track = run->known->track = NULL;
        run->known->block = 0;
    }
    return !body.failed;
}

static bool read_run(struct ops_decoder *decoder, struct cursor *body)
{
    struct run run = {.known = read_live_track(decoder, body)};
    int64_t raw_ns = read_time(body);
    struct cursor codes = cursor_nested(body), deltas = cursor_nested(body);
    struct cursor extras = cursor_nested(body);
    if (!run.known || body->failed)
        return false;
    run.track = run.known->track;
    if (!decoder->block_has_runs)
        resumption_finish(&decoder->resumption, decoder->stream);
    decoder->block_has_runs = true;
    while (cursor_left(&codes)) {
        uint64_t code = cursor_varint(&codes);
        if (!run.track || codes.failed)
            return false;
        if (code == OPS_CODE_EXTRA) {
            if (!read_extra(decoder, &run, &extras))
                return false;
            continue;
        }
        uint64_t delta = cursor_varint(&deltas);
        if (deltas.failed || delta >= (uint64_t)(EVENT_TIME_LIMIT_NS - raw_ns))
            return false;
        raw_ns += (int64_t)delta;
        if (raw_ns < run.known->time_ns)
            return false;
        run.known->time_ns = raw_ns;
        int64_t time_ns = ops_clock_correct(&decoder->clock, raw_ns);
        if (code == OPS_CODE_END)
            stream_end(decoder->stream, run.track, take_key(&run), time_ns);
        else if (code - OPS_CODE_FIRST_NAME < decoder->block_names.count)
            stream_begin(decoder->stream, run.track, run.track->next_span_id,
                         decoder->block_names.items[code - OPS_CODE_FIRST_NAME], time_ns);
        else
            return false;
    }
    return true;
}

static bool read_record(struct ops_decoder *decoder, uint64_t type, struct cursor *body,
                        struct ops_block_facts *facts)
{
    switch (type) {
    case OPS_PROCESS:
        return read_process(decoder, body);
    case OPS_INTERVAL:
        return read_interval(decoder, body, facts);
    case OPS_NAME:
        return read_name(decoder, body);
    case OPS_TRACK:
        return read_track(decoder, body);
    case OPS_OPEN_SPAN:
        return read_open_span(decoder, body);
    case OPS_RUN:
        return read_run(decoder, body);
    default:
        return true;
    }
}

bool ops_decode_block(struct ops_decoder *decoder, struct cursor payload,
                      struct ops_block_facts *facts)
{
    *facts = (struct ops_block_facts){0};
    decoder->block++;
    decoder->block_has_runs = false;
    decoder->block_names.count = decoder->block_tracks.count = 0;
    resumption_start(&decoder->resumption, decoder->stream);
    bool ok = true;
    while (ok && cursor_left(&payload)) {
        uint64_t type = cursor_varint(&payload);
        struct cursor body = cursor_nested(&payload);
        ok = !payload.failed && read_record(decoder, type, &body, facts) && !body.failed;
    }
    if (!decoder->block_has_runs)
        resumption_finish(&decoder->resumption, decoder->stream);
    return ok;
}

void ops_decoder_free(struct ops_decoder *decoder)
{
    resumption_free(&decoder->resumption);
    free(decoder->tracks);
    free(decoder->block_names.items);
    free(decoder->block_tracks.items);
    hash_index_free(&decoder->track_index);
}
