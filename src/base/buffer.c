#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "files hold numbers in memory order");

bool buffer_grow(struct buffer *buffer, size_t extra)
{
    size_t capacity = MAX(buffer->size + extra + 1, MAX(buffer->capacity * 2, 64));
    char *data = buffer->failed || extra > SIZE_MAX / 2 ? NULL : realloc(buffer->data, capacity);
    if (!data) {
        buffer->failed = true;
        buffer->capacity = buffer->size; /* so that small appends fail too */
        return false;
    }
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *end = length < 0 ? NULL : buffer_reserve(buffer, (size_t)length);
    if (!end)
        return;
    va_start(arguments, format);
    vsnprintf(end, (size_t)length + 1, format, arguments);
    va_end(arguments);
    buffer->size += (size_t)length;
}

static ALWAYS_INLINE void put_digits(struct buffer *buffer, uint64_t value, unsigned base)
{
    char digits[20], *end = digits + sizeof digits, *start = end;
    do
        *--start = "0123456789abcdef"[value % base];
    while (value /= base);
    buffer_append(buffer, start, (size_t)(end - start));
}

void buffer_put_decimal(struct buffer *buffer, int64_t value)
{
    if (value < 0)
        buffer_put_char(buffer, '-');
    put_digits(buffer, value < 0 ? 0 - (uint64_t)value : (uint64_t)value, 10);
}

void buffer_put_hex(struct buffer *buffer, uint64_t value)
{
    put_digits(buffer, value, 16);
}

void buffer_repeat(struct buffer *buffer, char c, size_t count)
{
    char *end = buffer_reserve(buffer, count);
    if (end) {
        memset(end, c, count);
        buffer->size += count;
    }
}

const char *buffer_text(struct buffer *buffer)
{
    char *end = buffer_reserve(buffer, 0);
    if (!end)
        return "";
    *end = '\0';
    return buffer->data;
}

char *buffer_take(struct buffer *buffer)
{
    buffer_text(buffer);
    if (buffer->failed) {
        buffer_free(buffer);
        return NULL;
    }
    char *text = buffer->data;
    *buffer = (struct buffer){0};
    return text;
}

void buffer_clear(struct buffer *buffer)
{
    buffer->size = 0;
    buffer->failed = false;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

void buffer_put_varint(struct buffer *buffer, uint64_t value)
{
    char *end = buffer_reserve(buffer, VARINT_MAX_BYTES);
    if (end)
        buffer->size += (size_t)(varint_write(end, value) - end);
}

void buffer_put_signed(struct buffer *buffer, int64_t value)
{
    buffer_put_varint(buffer, ((uint64_t)value << 1) ^ (value < 0 ? UINT64_MAX : 0));
}

void buffer_put_double(struct buffer *buffer, double value)
{
    buffer_append(buffer, &value, sizeof value);
}

void buffer_put_sized(struct buffer *buffer, const void *bytes, size_t size)
{
    buffer_put_varint(buffer, size);
    buffer_append(buffer, bytes, size);
}

void buffer_put_string(struct buffer *buffer, const char *text)
{
    buffer_put_sized(buffer, text, text ? strlen(text) : 0);
}

void buffer_put_nested(struct buffer *buffer, struct buffer *inner)
{
    buffer_put_sized(buffer, inner->data, inner->size);
    buffer->failed |= inner->failed;
    buffer_clear(inner);
}
