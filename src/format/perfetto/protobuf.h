/* As much of protobuf's wire format as Perfetto's needs. */
#pragma once

#include "base/text.h"

enum wire_type { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_SIZED = 2 };

static inline char *proto_write_tag(char *at, uint32_t field, enum wire_type type)
{
    return varint_write(at, (uint64_t)field << 3 | type);
}

/* A signed number is its two's complement. */
static inline void proto_put_varint(struct buffer *out, uint32_t field, uint64_t value)
{
    char *end = buffer_reserve(out, (size_t)2 * VARINT_MAX_BYTES);
    if (end)
        out->size += (size_t)(varint_write(proto_write_tag(end, field, WIRE_VARINT), value) - end);
}

/* `value` is a uint64_t or a double. */
static inline void proto_put_fixed64(struct buffer *out, uint32_t field, const void *value)
{
    buffer_put_varint(out, (uint64_t)field << 3 | WIRE_FIXED64);
    buffer_append(out, value, sizeof(uint64_t));
}

static inline void proto_put_bytes(struct buffer *out, uint32_t field, struct text bytes)
{
    buffer_put_varint(out, (uint64_t)field << 3 | WIRE_SIZED);
    buffer_put_sized(out, bytes.data, bytes.size);
}

/* Starts a nested message, and returns what proto_close() needs. */
static inline size_t proto_open(struct buffer *out, uint32_t field)
{
    char *end = buffer_reserve(out, VARINT_MAX_BYTES + 1);
    if (end)
        out->size += (size_t)(proto_write_tag(end, field, WIRE_SIZED) + 1 - end);
    return out->size;
}

/* One byte was left for the size. A long message moves to make more room. */
static inline void proto_close(struct buffer *out, size_t start)
{
    char length[VARINT_MAX_BYTES];
    size_t size = out->size - start;
    size_t extra = (size_t)(varint_write(length, size) - length) - 1;
    if (out->failed || !buffer_reserve(out, extra))
        return;
    if (extra)
        memmove(out->data + start + extra, out->data + start, size);
    memcpy(out->data + start - 1, length, extra + 1);
    out->size += extra;
}
