#include "record/checkpoint.h"

#include <stdlib.h>

enum { CHECKPOINT_LOST = 3 }; /* in the header's word, beside 0 for none and the two slots */
enum { THREAD_HAS_OWN_NAME = 1 };

/* A structure that ends in a path is saved up to the path's end. */
static void put_with_path(struct buffer *out, const void *structure, const char *path)
{
    buffer_put_sized(out, structure, (size_t)(path - (const char *)structure) + strlen(path));
}

static void get_with_path(struct cursor *in, void *structure, size_t size, char path[PATH_MAX])
{
    struct text bytes = cursor_string(in);
    memset(structure, 0, size);
    memcpy(structure, bytes.data, MIN(bytes.size, size));
    path[PATH_MAX - 1] = '\0';
}

static void put_capture(const struct drain *drain, enum owner owner, struct buffer *out)
{
    const struct capture *capture = &drain->captures[owner];
    struct capture_position position;
    capture_get_position(capture, &position);
    put_with_path(out, &capture->plan, capture->plan.path);
    put_with_path(out, &position, position.path);
    buffer_put_string(out, position.whole_path);
    buffer_put_signed(out, capture->stream->from_ns);
    buffer_put_signed(out, capture->stream->to_ns);
    buffer_put_varint(out, drain->replay.dropped_seen[owner]);
}

static void put_open_spans(const struct track *track, struct buffer *out)
{
    buffer_put_varint(out, track ? track->open_count - track->ended_count : 0);
    for (size_t i = 0; track && i < track->open_count; i++) {
        const struct open_span *span = &track->open[i];
        if (span->state == OPEN_ENDED)
            continue;
        bool is_nested = span->state == OPEN_NESTED;
        buffer_put_varint(out, span->key);
        buffer_put_varint(out, span->name);
        buffer_put_signed(out, span->start_ns);
        buffer_put_varint(out, is_nested);
        buffer_put_signed(out, is_nested ? track->covered_ns - span->covered_ns : 0);
        buffer_put_varint(out, span->args ? span->args->count : 0);
        for (uint32_t j = 0; span->args && j < span->args->count; j++) {
            buffer_put_varint(out, span->args->items[j].key);
            arg_encode_value(&span->args->items[j], out);
        }
    }
}

static void put_thread(const struct journal_thread *thread, struct buffer *out)
{
    buffer_put_varint(out, thread->id);
    buffer_put_signed(out, thread->tid);
    buffer_put_varint(out, thread->sequence);
    buffer_put_varint(out, thread->offset / sizeof(struct record));
    buffer_put_varint(out, thread->serial);
    buffer_put_signed(out, thread->last_ns);
    buffer_put_varint(out, thread->has_own_name ? THREAD_HAS_OWN_NAME : 0);
    buffer_put_string(out, thread->name);
    for (int owner = 0; owner < OWNERS; owner++)
        put_open_spans(thread->tracks[owner], out);
}

static size_t slot_offset(unsigned slot)
{
    return JOURNAL_CHECKPOINTS_AT + (size_t)slot * JOURNAL_CHECKPOINT_BYTES;
}

void checkpoint_save(struct drain *drain)
{
    struct journal *journal = drain->journal;
    const struct snapshot *snapshot = &drain->snapshot;
    struct buffer *out = &drain->checkpoint;
    if (!journal->path[0])
        return;
    buffer_clear(out);
    const struct anchor anchors[] = {snapshot->clock.first, snapshot->clock.latest};
    for (size_t i = 0; i < COUNT_OF(anchors); i++) {
        buffer_put_varint(out, anchors[i].ticks);
        buffer_put_signed(out, anchors[i].ns);
    }
    for (int owner = 0; owner < OWNERS; owner++)
        put_capture(drain, owner, out);
    for (size_t i = 0; i < snapshot->thread_count; i++)
        put_thread(&snapshot->threads[i], out);

    unsigned slot = journal->header->checkpoint == 1;
    if (out->failed || out->size > JOURNAL_CHECKPOINT_BYTES ||
        !journal_extend(journal, slot_offset(slot), &drain->checkpoint_reserved[slot], out->size)) {
        if (!drain->has_warned_of_checkpoint)
            warn("the open spans do not fit in a checkpoint: while that lasts, a kill would lose "
                 "the events since the last flush");
        drain->has_warned_of_checkpoint = true;
        journal->header->checkpoint = CHECKPOINT_LOST;
        return;
    }
    memcpy(journal_at(journal, slot_offset(slot)), out->data, out->size);
    journal->header->checkpoint_sizes[slot] = (uint32_t)out->size;
    atomic_store_explicit(&journal->header->checkpoint, slot + 1, memory_order_release);
}

static int64_t get_time(struct cursor *in)
{
    return tick_clock_clamp(cursor_signed(in));
}

static void get_capture(struct drain *drain, enum owner owner, struct capture_position *position,
                        struct cursor *in)
{
    struct capture *capture = &drain->captures[owner];
    struct writer_state *writer = &position->writer;
    get_with_path(in, &capture->plan, sizeof capture->plan, capture->plan.path);
    get_with_path(in, position, sizeof *position, position->path);
    text_copy(position->whole_path, PATH_MAX, cursor_string(in));
    capture->stream->from_ns = get_time(in);
    capture->stream->to_ns = get_time(in);
    drain->replay.dropped_seen[owner] = cursor_varint(in);

    writer->origin_ns = tick_clock_clamp(writer->origin_ns);
    writer->loss.to_ns = tick_clock_clamp(writer->loss.to_ns);
    writer->loss.from_ns = MIN(tick_clock_clamp(writer->loss.from_ns), writer->loss.to_ns);
    if (position->size > INT64_MAX)
        cursor_fail(in);
}

/* A name may have been in private memory. */
static uint32_t get_name(const struct drain *drain, struct cursor *in)
{
    uint64_t name = cursor_varint(in);
    return name < drain->snapshot.names.count ? (uint32_t)name : NAME_INDEX_FOLDED;
}

static void get_open_spans(struct drain *drain, struct journal_thread *thread, enum owner owner,
                           struct cursor *in)
{
    for (uint64_t left = cursor_varint(in); left && !in->failed; left--) {
        struct track *track = replay_track(&drain->replay, thread, owner);
        struct open_span span = {.key = cursor_varint_below(in, thread->serial)};
        span.name = get_name(drain, in);
        span.start_ns = get_time(in);
        span.start_ns = MIN(span.start_ns, thread->last_ns);
        span.state = cursor_varint(in) ? OPEN_NESTED : OPEN_DETACHED;
        int64_t children_ns = get_time(in);
        span.covered_ns = -MIN(children_ns, thread->last_ns - span.start_ns);
        span.id = track ? track->next_span_id++ : 0;
        for (uint64_t args = cursor_varint(in); args && !in->failed; args--) {
            struct arg arg = {.key = get_name(drain, in)};
            if (arg_decode_value(&arg, in))
                args_set(&span.args, arg);
        }
        if (!track)
            args_free(span.args);
        if (!track || !stream_restore_open_span(drain->captures[owner].stream, track, span))
            cursor_fail(in);
    }
}

static void get_thread(struct drain *drain, struct cursor *in)
{
    uint32_t id = (uint32_t)cursor_varint(in);
    int32_t tid = (int32_t)cursor_signed(in);
    struct journal_thread *thread = id ? snapshot_add_thread(&drain->snapshot, id, tid) : NULL;
    if (!thread) {
        cursor_fail(in);
        return;
    }
    thread->sequence = (uint32_t)cursor_varint(in);
    uint64_t records = cursor_varint_below(in, LARGE_CHUNK_BYTES / sizeof(struct record) + 1);
    thread->offset = (uint32_t)MAX(records * sizeof(struct record), sizeof(struct chunk));
    thread->serial = cursor_varint_below(in, UINT64_MAX >> RECORD_PAYLOAD_SHIFT);
    thread->last_ns = get_time(in);
    thread->has_own_name = cursor_varint(in) & THREAD_HAS_OWN_NAME;
    struct text name = cursor_string(in);
    thread->name = name.size ? text_duplicate(name) : NULL;
    for (int owner = 0; owner < OWNERS; owner++)
        get_open_spans(drain, thread, owner, in);
}

bool checkpoint_load(struct drain *drain, struct capture_position positions[OWNERS],
                     struct error *error)
{
    struct journal *journal = drain->journal;
    memset(positions, 0, OWNERS * sizeof *positions);
    if (!snapshot_read_names(&drain->snapshot))
        return error_no_memory(error);
    uint32_t which = journal->header->checkpoint;
    if (which == 0)
        return true;
    uint32_t size = which < CHECKPOINT_LOST ? journal->header->checkpoint_sizes[which - 1] : 0;
    if (!size || size > JOURNAL_CHECKPOINT_BYTES ||
        !journal_is_readable(journal, slot_offset(which - 1), size))
        return error_set(error, "the journal '%s' has lost its checkpoint", journal->path);

    struct cursor in = cursor_over(journal_at(journal, slot_offset(which - 1)), size);
    struct anchor anchors[2];
    for (size_t i = 0; i < COUNT_OF(anchors); i++) {
        anchors[i].ticks = cursor_varint(&in);
        anchors[i].ns = get_time(&in);
    }
    tick_clock_init(&drain->snapshot.clock, anchors[0], anchors[1]);
    drain->snapshot.clock.is_stopped = true;
    for (int owner = 0; owner < OWNERS; owner++)
        get_capture(drain, owner, &positions[owner], &in);
    while (cursor_left(&in))
        get_thread(drain, &in);
    return (!in.failed && anchors[0].ns) ||
           error_set(error, "the journal '%s' has a damaged checkpoint", journal->path);
}
