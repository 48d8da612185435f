#include "format/perfetto/perfetto_chunk.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/codec.h"
#include "base/cursor.h"
#include "format/perfetto/protobuf.h"

enum {
    SEQUENCE = 1,
    MOST_TO_COMPRESS_BYTES = 448 * KIB, /* Perfetto wants such a packet to be under 512 KB */
    ENTRY_OF_TRACK = INTERN_KINDS,
};

struct chunk_event {
    int64_t time_ns;
    size_t at;
    size_t size;
};

struct chunk_entry {
    uint32_t kind;
    uint32_t number;
    uint64_t track;
    size_t at; /* of its text or its packets, in the prelude */
    size_t size;
};

size_t perfetto_open_packet(struct buffer *out)
{
    size_t packet = proto_open(out, TRACE_PACKET);
    proto_put_varint(out, PACKET_SEQUENCE_ID, SEQUENCE);
    return packet;
}

static bool entry_is(const struct perfetto_chunk *chunk, const struct chunk_entry *entry,
                     struct text text)
{
    return !chunk->prelude.failed &&
           text_equal((struct text){chunk->prelude.data + entry->at, entry->size}, text);
}

static struct chunk_entry *add_entry(struct perfetto_chunk *chunk, uint64_t hash,
                                     struct chunk_entry entry)
{
    if (!ARRAY_RESERVE(chunk->entries, chunk->entry_capacity, chunk->entry_count + 1) ||
        !hash_index_add(&chunk->index, hash, (uint32_t)chunk->entry_count)) {
        chunk->prelude.failed = true;
        return NULL;
    }
    chunk->entries[chunk->entry_count] = entry;
    return &chunk->entries[chunk->entry_count++];
}

uint32_t perfetto_chunk_intern(struct perfetto_chunk *chunk, enum intern_kind kind,
                               struct text text)
{
    static const uint32_t fields[INTERN_KINDS] = {INTERNED_CATEGORIES, INTERNED_NAMES,
                                                  INTERNED_KEYS, INTERNED_STRINGS};
    uint64_t hash = hash_text(kind, text);
    struct hash_search search = hash_search_for(hash);
    for (uint32_t at; hash_index_next(&chunk->index, &search, &at);)
        if (chunk->entries[at].kind == kind && entry_is(chunk, &chunk->entries[at], text))
            return chunk->entries[at].number;

    struct buffer *out = &chunk->prelude;
    uint32_t number = ++chunk->interned[kind];
    size_t packet = perfetto_open_packet(out);
    proto_put_varint(out, PACKET_SEQUENCE_FLAGS, SEQUENCE_NEEDS_STATE);
    size_t data = proto_open(out, PACKET_INTERNED_DATA), item = proto_open(out, fields[kind]);
    proto_put_varint(out, INTERNED_ID, number);
    proto_put_bytes(out, INTERNED_TEXT, text);
    proto_close(out, item);
    proto_close(out, data);
    proto_close(out, packet);
    add_entry(chunk, hash, (struct chunk_entry){kind, number, 0, out->size - text.size, text.size});
    return number;
}

void perfetto_chunk_describe(struct perfetto_chunk *chunk, uint64_t track,
                             const struct buffer *packets)
{
    struct chunk_entry *entry = NULL;
    struct hash_search search = hash_search_for(track);
    for (uint32_t at; !entry && hash_index_next(&chunk->index, &search, &at);)
        if (chunk->entries[at].kind == ENTRY_OF_TRACK && chunk->entries[at].track == track)
            entry = &chunk->entries[at];
    chunk->prelude.failed |= packets->failed;
    if (!entry)
        entry = add_entry(chunk, track, (struct chunk_entry){ENTRY_OF_TRACK, .track = track});
    else if (entry_is(chunk, entry, (struct text){packets->data, packets->size}))
        return;
    if (!entry)
        return;
    entry->at = chunk->prelude.size;
    entry->size = packets->size;
    buffer_append(&chunk->prelude, packets->data, packets->size);
}

void perfetto_chunk_add(struct perfetto_chunk *chunk, enum track_event_type type, uint64_t track,
                        int64_t time_ns)
{
    if (!ARRAY_RESERVE(chunk->events, chunk->event_capacity, chunk->event_count + 1)) {
        chunk->bodies.failed = true;
        return;
    }
    chunk->events[chunk->event_count++] = (struct chunk_event){time_ns, chunk->bodies.size, 0};
    if (!chunk->default_track && type == TYPE_BEGIN)
        chunk->default_track = track;
    proto_put_varint(&chunk->bodies, TRACK_EVENT_TYPE, type);
    if (track != chunk->default_track)
        proto_put_varint(&chunk->bodies, TRACK_EVENT_TRACK, track);
}

size_t perfetto_chunk_size(const struct perfetto_chunk *chunk)
{
    return chunk->prelude.size + chunk->bodies.size + chunk->event_count * sizeof *chunk->events;
}

/* ---- Finishing ---- */

static void put_clock(struct buffer *out, uint32_t id)
{
    size_t clock = proto_open(out, SNAPSHOT_CLOCK);
    proto_put_varint(out, CLOCK_FIELD_ID, id);
    proto_put_varint(out, CLOCK_FIELD_TIMESTAMP, 0);
    if (id == CLOCK_OF_SEQUENCE)
        proto_put_varint(out, CLOCK_FIELD_IS_INCREMENTAL, true);
    proto_close(out, clock);
}

/* Both clocks start from 0 each time: chunks are in no order, and a clock must not go back. */
static void put_fresh_start(const struct perfetto_chunk *chunk, struct buffer *out)
{
    size_t packet = perfetto_open_packet(out);
    proto_put_varint(out, PACKET_SEQUENCE_FLAGS, SEQUENCE_STATE_CLEARED);
    size_t defaults = proto_open(out, PACKET_DEFAULTS);
    proto_put_varint(out, DEFAULTS_CLOCK_ID, CLOCK_OF_SEQUENCE);
    if (chunk->default_track) {
        size_t of_events = proto_open(out, DEFAULTS_TRACK_EVENT);
        proto_put_varint(out, TRACK_EVENT_TRACK, chunk->default_track);
        proto_close(out, of_events);
    }
    proto_close(out, defaults);
    size_t snapshot = proto_open(out, PACKET_CLOCK_SNAPSHOT);
    put_clock(out, CLOCK_OF_TRACE);
    put_clock(out, CLOCK_OF_SEQUENCE);
    proto_close(out, snapshot);
    proto_close(out, packet);
}

static int compare_events(const void *a_pointer, const void *b_pointer)
{
    const struct chunk_event *a = a_pointer, *b = b_pointer;
    if (a->time_ns != b->time_ns)
        return a->time_ns < b->time_ns ? -1 : 1;
    return (a->at > b->at) - (a->at < b->at);
}

static void put_events(struct perfetto_chunk *chunk, struct buffer *out)
{
    struct chunk_event *events = chunk->events;
    size_t count = chunk->event_count;
    for (size_t i = 0; i < count; i++)
        events[i].size = (i + 1 < count ? events[i + 1].at : chunk->bodies.size) - events[i].at;
    if (count)
        qsort(events, count, sizeof *events, compare_events);
    for (size_t i = 0; i < count; i++) {
        size_t packet = proto_open(out, TRACE_PACKET);
        proto_put_varint(out, PACKET_TIMESTAMP,
                         (uint64_t)(events[i].time_ns - (i ? events[i - 1].time_ns : 0)));
        proto_put_varint(out, PACKET_SEQUENCE_ID, SEQUENCE);
        proto_put_varint(out, PACKET_SEQUENCE_FLAGS, SEQUENCE_NEEDS_STATE);
        size_t body = proto_open(out, PACKET_TRACK_EVENT);
        buffer_append(out, chunk->bodies.data + events[i].at, events[i].size);
        proto_close(out, body);
        proto_close(out, packet);
    }
}

/* As many whole packets as may be compressed together, or else one that is too long for it. */
static struct text take_packets(struct cursor *in)
{
    const uint8_t *start = in->at;
    while (cursor_left(in)) {
        struct cursor next = *in;
        cursor_varint(&next);
        cursor_nested(&next);
        if (in->at != start && next.at - start > MOST_TO_COMPRESS_BYTES)
            break;
        *in = next;
    }
    return (struct text){(const char *)start, (size_t)(in->at - start)};
}

static void put_compressed(struct text packets, int zlib_level, struct buffer *out)
{
    size_t size_before = out->size;
    size_t packet = proto_open(out, TRACE_PACKET), field = proto_open(out, PACKET_COMPRESSED);
    if (zlib_level && packets.size <= MOST_TO_COMPRESS_BYTES &&
        zlib_compress(packets.data, packets.size, zlib_level, out)) {
        proto_close(out, field);
        proto_close(out, packet);
    } else {
        out->size = size_before;
        buffer_append(out, packets.data, packets.size);
    }
}

void perfetto_chunk_finish(struct perfetto_chunk *chunk, int zlib_level, struct buffer *out)
{
    struct buffer *packets = &chunk->packets;
    out->failed |= chunk->prelude.failed || chunk->bodies.failed;
    if (!out->failed && (chunk->prelude.size || chunk->event_count)) {
        put_fresh_start(chunk, packets);
        buffer_append(packets, chunk->prelude.data, chunk->prelude.size);
        put_events(chunk, packets);
        out->failed = packets->failed;
    }
    struct cursor left = cursor_over(packets->data, out->failed ? 0 : packets->size);
    while (cursor_left(&left))
        put_compressed(take_packets(&left), zlib_level, out);

    buffer_clear(packets);
    buffer_clear(&chunk->prelude);
    buffer_clear(&chunk->bodies);
    hash_index_free(&chunk->index);
    memset(chunk->interned, 0, sizeof chunk->interned);
    chunk->event_count = chunk->entry_count = 0;
    chunk->default_track = 0;
    chunk->serial++;
}

void perfetto_chunk_free(struct perfetto_chunk *chunk)
{
    buffer_free(&chunk->prelude);
    buffer_free(&chunk->bodies);
    buffer_free(&chunk->packets);
    hash_index_free(&chunk->index);
    free(chunk->events);
    free(chunk->entries);
}
