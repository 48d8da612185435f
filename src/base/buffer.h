/* A growable run of bytes. All zero is empty. Running out of memory sets `failed` and makes later
 * appends do nothing, so a caller checks once, at the end. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/compiler.h"

struct buffer {
    char *data;
    size_t size;
    size_t capacity;
    bool failed;
};

enum { VARINT_MAX_BYTES = 10 };

bool buffer_grow(struct buffer *buffer, size_t extra);

/* Room for `extra` bytes at the end, or NULL. The caller adds what it used to `size`. */
static inline char *buffer_reserve(struct buffer *buffer, size_t extra)
{
    if (UNLIKELY(extra >= buffer->capacity - buffer->size) && !buffer_grow(buffer, extra))
        return NULL;
    return buffer->data + buffer->size;
}

static inline void buffer_append(struct buffer *buffer, const void *bytes, size_t size)
{
    char *end = buffer_reserve(buffer, size);
    if (end && size) {
        memcpy(end, bytes, size);
        buffer->size += size;
    }
}

static inline void buffer_put_char(struct buffer *buffer, char c)
{
    buffer_append(buffer, &c, 1);
}

static inline void buffer_put_text(struct buffer *buffer, const char *text)
{
    buffer_append(buffer, text, strlen(text));
}

void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);

/* As "%" PRId64 and "%" PRIx64 would, in a tenth of the time. */
void buffer_put_decimal(struct buffer *buffer, int64_t value);
void buffer_put_hex(struct buffer *buffer, uint64_t value);

void buffer_repeat(struct buffer *buffer, char c, size_t count);

/* The contents, terminated. "" if there is no memory. */
const char *buffer_text(struct buffer *buffer);

/* Hands over the terminated contents, or NULL if an append failed. The buffer is left empty. */
char *buffer_take(struct buffer *buffer);

void buffer_clear(struct buffer *buffer);
void buffer_free(struct buffer *buffer);

/* Binary encodings. base/cursor.h reads them back. */

static inline char *varint_write(char *at, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *at++ = (char)(value | 0x80);
    *at++ = (char)value;
    return at;
}

void buffer_put_varint(struct buffer *buffer, uint64_t value);
void buffer_put_signed(struct buffer *buffer, int64_t value); /* zigzag */
void buffer_put_double(struct buffer *buffer, double value);
void buffer_put_sized(struct buffer *buffer, const void *bytes, size_t size);
void buffer_put_string(struct buffer *buffer, const char *text); /* NULL is written as "" */

/* Appends `inner` with its size in front, and empties it. */
void buffer_put_nested(struct buffer *buffer, struct buffer *inner);
