/* Bounds-checked reading of untrusted bytes, in the encodings of base/buffer.h. Reading past the
 * end sets `failed` and gives zeros, so a caller checks once, before it acts. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/compiler.h"
#include "base/text.h"

struct cursor {
    const uint8_t *at;
    const uint8_t *end;
    bool failed;
};

static inline struct cursor cursor_over(const void *bytes, size_t size)
{
    const uint8_t *start = size ? bytes : (const void *)"";
    return (struct cursor){.at = start, .end = start + size};
}

static inline size_t cursor_left(const struct cursor *cursor)
{
    return (size_t)(cursor->end - cursor->at);
}

static inline void cursor_fail(struct cursor *cursor)
{
    cursor->at = cursor->end;
    cursor->failed = true;
}

static inline uint64_t cursor_varint(struct cursor *cursor)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && cursor->at < cursor->end; shift += 7) {
        uint8_t byte = *cursor->at++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    cursor_fail(cursor);
    return 0;
}

/* Fails unless the value is below `limit`. */
uint64_t cursor_varint_below(struct cursor *cursor, uint64_t limit);

int64_t cursor_signed(struct cursor *cursor);
double cursor_double(struct cursor *cursor);

/* These two point into the cursor's own bytes. */
struct cursor cursor_nested(struct cursor *cursor);
struct text cursor_string(struct cursor *cursor);
