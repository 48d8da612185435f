/* A version, the names, and the processes. Names are their places in that list, and a time is its
 * distance from an earlier one. */
#include "analysis/ranks/encoding.h"

#include <stdlib.h>

enum { VERSION = 1, LEAST_COLLECTIVE_BYTES = 12, LEAST_STEP_BYTES = 2 };

/* ---- Encoding ---- */

static void put_collective(const struct collective *own, int64_t previous_ns, struct buffer *out)
{
    const int64_t values[] = {own->enter_ns - previous_ns,
                              own->idle.from_ns - own->enter_ns,
                              own->idle.to_ns - own->idle.from_ns,
                              own->exit_ns - own->idle.to_ns,
                              own->name,
                              own->group,
                              own->tag,
                              own->kind,
                              own->flags};
    for (size_t i = 0; i < COUNT_OF(values); i++)
        buffer_put_varint(out, (uint64_t)values[i]);
    buffer_put_signed(out, own->sequence);
    buffer_put_signed(out, own->bytes);
    buffer_put_signed(out, own->peer);
}

static void put_process(const struct rank_process *process, struct buffer *out)
{
    const struct time_shares *shares = &process->shares;
    const int64_t values[] = {process->rank.number,
                              process->rank.world_size,
                              process->host,
                              process->recorded.from_ns,
                              process->recorded.to_ns - process->recorded.from_ns,
                              process->dropped,
                              process->is_damaged,
                              (uint32_t)(process->last_span + 1),
                              process->is_in_last_span,
                              process->first_step_ns,
                              shares->total_ns,
                              shares->compute_ns,
                              shares->communication_ns,
                              shares->overlap_ns,
                              (int64_t)process->step_count,
                              (int64_t)process->collective_count};
    for (size_t i = 0; i < COUNT_OF(values); i++)
        buffer_put_varint(out, (uint64_t)values[i]);
    buffer_put_signed(out, process->pid);
    for (size_t i = 0; i < process->step_count; i++) {
        const struct rank_step *step = &process->steps[i];
        buffer_put_signed(out, step->number);
        buffer_put_varint(out, (uint64_t)(step->end_ns - (i ? step[-1].end_ns : 0)));
    }
    for (size_t i = 0; i < process->collective_count; i++)
        put_collective(&process->collectives[i], i ? process->collectives[i - 1].enter_ns : 0, out);
    buffer_put_sized(out, process->activities.data, process->activities.size);
}

void rank_set_encode(const struct rank_set *set, struct buffer *out)
{
    buffer_put_varint(out, VERSION);
    buffer_put_varint(out, set->has_unplaced_damage);
    buffer_put_varint(out, set->names.count);
    for (size_t i = 0; i < set->names.count; i++) {
        buffer_put_string(out, set->names.names[i].category);
        buffer_put_string(out, set->names.names[i].name);
    }
    buffer_put_varint(out, set->process_count);
    for (size_t i = 0; i < set->process_count; i++)
        put_process(&set->processes[i], out);
}

void rank_set_drain(struct rank_set *set, struct buffer *out)
{
    if (set->process_count || set->has_unplaced_damage)
        rank_set_encode(set, out);
    while (set->process_count)
        rank_process_free(&set->processes[--set->process_count]);
    set->has_unplaced_damage = false;
}

/* ---- Decoding ---- */

struct decoder {
    struct rank_set *set;
    struct cursor in;
    uint32_t *names; /* the set's numbers for the encoding's */
    size_t name_count;
};

static int64_t take_up_to(struct decoder *decoder, int64_t most)
{
    return (int64_t)cursor_varint_below(&decoder->in, (uint64_t)most + 1);
}

static int64_t take_signed(struct decoder *decoder, int64_t least, int64_t most)
{
    int64_t value = cursor_signed(&decoder->in);
    if (value < least || value > most)
        cursor_fail(&decoder->in);
    return decoder->in.failed ? 0 : value;
}

static int64_t take_time(struct decoder *decoder, int64_t earlier_ns)
{
    return earlier_ns + take_up_to(decoder, EVENT_TIME_LIMIT_NS - 1 - earlier_ns);
}

static uint32_t take_name(struct decoder *decoder)
{
    return decoder->names[cursor_varint_below(&decoder->in, decoder->name_count)];
}

static void take_collective(struct decoder *decoder, int64_t previous_ns, struct collective *own)
{
    own->enter_ns = take_time(decoder, previous_ns);
    own->idle.from_ns = take_time(decoder, own->enter_ns);
    own->idle.to_ns = take_time(decoder, own->idle.from_ns);
    own->exit_ns = take_time(decoder, own->idle.to_ns);
    own->name = take_name(decoder);
    own->group = take_name(decoder);
    own->tag = (int32_t)take_up_to(decoder, INT32_MAX);
    own->kind = (uint8_t)take_up_to(decoder, COLLECTIVE_KINDS - 1);
    own->flags = (uint8_t)take_up_to(decoder, COLLECTIVE_FLAGS - 1);
    own->sequence = take_signed(decoder, NO_SEQUENCE, INT64_MAX);
    own->bytes = take_signed(decoder, UNKNOWN_BYTES, INT64_MAX);
    own->peer = (int32_t)take_signed(decoder, NO_PEER, INT32_MAX);
}

static void take_activities(struct decoder *decoder, struct rank_process *process)
{
    struct cursor in = cursor_nested(&decoder->in);
    struct buffer *out = &process->activities;
    bool has_any = cursor_left(&in) > 0;
    for (size_t i = 0; has_any && i < process->collective_count && !decoder->in.failed; i++) {
        process->collectives[i].activities_at = (uint32_t)out->size;
        for (uint64_t name; (name = cursor_varint_below(&in, decoder->name_count + 1));) {
            buffer_put_varint(out, (uint64_t)decoder->names[name - 1] + 1);
            buffer_put_varint(out, cursor_varint_below(&in, (uint64_t)INT64_MAX + 1));
        }
        buffer_put_varint(out, 0);
    }
    if (in.failed || out->size > UINT32_MAX)
        cursor_fail(&decoder->in);
    rank_process_shrink(process);
}

static void take_process(struct decoder *decoder, struct rank_process *process)
{
    struct time_shares *shares = &process->shares;
    int64_t number = take_up_to(decoder, INT32_MAX);
    process->rank = rank_of(number, take_up_to(decoder, INT32_MAX));
    process->host = take_name(decoder);
    process->recorded.from_ns = take_time(decoder, 0);
    process->recorded.to_ns = take_time(decoder, process->recorded.from_ns);
    process->dropped = take_up_to(decoder, INT64_MAX);
    process->is_damaged = take_up_to(decoder, 1);
    int64_t last_span = take_up_to(decoder, (int64_t)decoder->name_count);
    process->last_span = last_span ? decoder->names[last_span - 1] : NO_NAME;
    process->is_in_last_span = take_up_to(decoder, 1);
    process->first_step_ns = take_time(decoder, 0);
    shares->total_ns = take_time(decoder, 0);
    shares->compute_ns = take_up_to(decoder, shares->total_ns);
    shares->communication_ns = take_up_to(decoder, shares->total_ns);
    shares->overlap_ns = take_up_to(decoder, MIN(shares->compute_ns, shares->communication_ns));
    int64_t left = (int64_t)cursor_left(&decoder->in);
    size_t steps = (size_t)take_up_to(decoder, left / LEAST_STEP_BYTES);
    size_t collectives = (size_t)take_up_to(decoder, left / LEAST_COLLECTIVE_BYTES);
    process->pid = cursor_signed(&decoder->in);
    if ((steps && !(process->steps = calloc(steps, sizeof *process->steps))) ||
        (collectives && !(process->collectives = calloc(collectives, sizeof(struct collective))))) {
        decoder->set->out_of_memory = true;
        return;
    }
    process->step_count = steps;
    process->collective_count = collectives;
    for (size_t i = 0; i < steps; i++) {
        struct rank_step *step = &process->steps[i];
        step->number = take_signed(decoder, 0, INT64_MAX);
        step->end_ns = take_time(decoder, i ? step[-1].end_ns : 0);
    }
    for (size_t i = 0; i < collectives; i++)
        take_collective(decoder, i ? process->collectives[i - 1].enter_ns : 0,
                        &process->collectives[i]);
    take_activities(decoder, process);
}

bool rank_set_merge(struct rank_set *set, struct cursor encoded)
{
    struct decoder decoder = {set, encoded, NULL, 0};
    struct cursor *in = &decoder.in;
    size_t count_before = set->process_count;
    if (cursor_varint(in) != VERSION)
        return false;
    bool has_unplaced_damage = take_up_to(&decoder, 1);
    decoder.name_count = (size_t)take_up_to(&decoder, (int64_t)cursor_left(in) / 2);
    set->out_of_memory |= !(decoder.names = calloc(decoder.name_count + 1, sizeof *decoder.names));
    for (size_t i = 0; i < decoder.name_count && !in->failed && !set->out_of_memory; i++) {
        struct text category = cursor_string(in);
        decoder.names[i] = rank_set_name(set, category, cursor_string(in));
    }
    for (uint64_t left = cursor_varint(in); left && !in->failed && !set->out_of_memory; left--) {
        struct rank_process process = {0};
        take_process(&decoder, &process);
        rank_set_add(set, &process);
    }
    free(decoder.names);
    bool ok = !in->failed && !cursor_left(in) && !set->out_of_memory;
    while (!ok && set->process_count > count_before)
        rank_process_free(&set->processes[--set->process_count]);
    set->has_unplaced_damage |= ok && has_unplaced_damage;
    return ok;
}
