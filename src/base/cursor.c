#include "base/cursor.h"

uint64_t cursor_varint_below(struct cursor *cursor, uint64_t limit)
{
    uint64_t value = cursor_varint(cursor);
    if (value < limit)
        return value;
    cursor_fail(cursor);
    return 0;
}

int64_t cursor_signed(struct cursor *cursor)
{
    uint64_t zigzag = cursor_varint(cursor);
    return (int64_t)((zigzag >> 1) ^ (0 - (zigzag & 1)));
}

double cursor_double(struct cursor *cursor)
{
    double value = 0;
    if (cursor_left(cursor) < sizeof value) {
        cursor_fail(cursor);
        return 0;
    }
    memcpy(&value, cursor->at, sizeof value);
    cursor->at += sizeof value;
    return value;
}

struct cursor cursor_nested(struct cursor *cursor)
{
    uint64_t size = cursor_varint(cursor);
    if (size > cursor_left(cursor)) {
        cursor_fail(cursor);
        size = 0;
    }
    struct cursor nested = {.at = cursor->at, .end = cursor->at + size, .failed = cursor->failed};
    cursor->at += size;
    return nested;
}

struct text cursor_string(struct cursor *cursor)
{
    struct cursor nested = cursor_nested(cursor);
    return (struct text){(const char *)nested.at, cursor_left(&nested)};
}
