#include "base/text.h"

#include <locale.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

bool text_has_suffix(const char *string, const char *suffix)
{
    size_t length = strlen(string), suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(string + length - suffix_length, suffix) == 0;
}

bool text_copy(char *destination, size_t capacity, struct text source)
{
    size_t size = utf8_prefix(source, capacity - 1);
    memmove(destination, source.data, size);
    destination[size] = '\0';
    return size == source.size;
}

static bool is_continuation(char byte)
{
    return ((uint8_t)byte & 0xc0) == 0x80;
}

size_t utf8_decode(struct text text, uint32_t *code_point)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    uint8_t lead = (uint8_t)text.data[0];
    *code_point = lead;
    if (lead < 0x80)
        return 1;
    size_t length = lead >= 0xf8 ? 0 : lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : lead >= 0xc0 ? 2 : 0;
    if (length == 0 || length > text.size)
        return 0;
    uint32_t value = lead & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if (!is_continuation(text.data[i]))
            return 0;
        value = value << 6 | ((uint8_t)text.data[i] & 0x3f);
    }
    if (value < smallest[length] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
        return 0;
    *code_point = value;
    return length;
}

char *utf8_write(char *at, uint32_t code_point)
{
    static const uint8_t leads[] = {0x00, 0xc0, 0xe0, 0xf0};
    int trailing = (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000);
    *at++ = (char)(leads[trailing] | code_point >> (6 * trailing));
    while (trailing-- > 0)
        *at++ = (char)(0x80 | ((code_point >> (6 * trailing)) & 0x3f));
    return at;
}

uint32_t utf16_decode(uint32_t first, uint32_t second)
{
    if (first >> 10 == 0xd800 >> 10 && second >> 10 == 0xdc00 >> 10)
        return 0x10000 + ((first & 0x3ff) << 10 | (second & 0x3ff));
    return first >= 0xd800 && first <= 0xdfff ? 0xfffd : first;
}

size_t utf8_prefix(struct text text, size_t limit)
{
    if (text.size <= limit)
        return text.size;
    size_t size = limit;
    while (size > 0 && limit - size < 3 && is_continuation(text.data[size]))
        size--;
    return size;
}

void buffer_put_utf8(struct buffer *buffer, struct text text)
{
    size_t copied = 0;
    for (size_t at = 0; at < text.size;) {
        uint32_t code_point;
        size_t length = utf8_decode((struct text){text.data + at, text.size - at}, &code_point);
        if (length && code_point) {
            at += length;
            continue;
        }
        buffer_append(buffer, text.data + copied, at - copied);
        buffer_put_text(buffer, "\xef\xbf\xbd");
        copied = ++at;
    }
    if (copied < text.size)
        buffer_append(buffer, text.data + copied, text.size - copied);
}

static bool is_plain_ascii(struct text text)
{
    uint8_t high_bits = 0;
    for (size_t at = 0; at < text.size; at++)
        high_bits |= (uint8_t)(text.data[at] | (text.data[at] - 1)); /* NUL too */
    return high_bits < 0x80;
}

char *text_duplicate(struct text text)
{
    if (text.size && is_plain_ascii(text))
        return strndup(text.data, text.size);
    struct buffer copy = {0};
    buffer_put_utf8(&copy, text);
    return buffer_take(&copy);
}

/* Copies it with its quotes if it needs no escapes, as nearly none does. */
static bool put_plain_json_string(struct buffer *buffer, const char *string)
{
    static const bool is_special[256] = {
        [0 ... 0x1f] = true, ['"'] = true, ['\\'] = true, [0x7f] = true};
    size_t size = strlen(string);
    char *to = buffer_reserve(buffer, size + 2);
    bool has_special = !to;
    for (size_t at = 0; at < size; at++)
        has_special |= is_special[(uint8_t)string[at]];
    if (has_special)
        return false;
    to[0] = to[size + 1] = '"';
    memcpy(to + 1, string, size); // NOLINT(bugprone-not-null-terminated-result): it is quoted
    buffer->size += size + 2;
    return true;
}

void buffer_put_json_string(struct buffer *buffer, const char *string)
{
    if (put_plain_json_string(buffer, string))
        return;
    buffer_put_char(buffer, '"');
    for (const char *at = string;; at++) {
        const char *plain = at;
        while ((uint8_t)*at >= 0x20 && *at != '"' && *at != '\\' && *at != 0x7f)
            at++;
        buffer_append(buffer, plain, (size_t)(at - plain));
        if (!*at)
            break;
        if (*at == '"' || *at == '\\')
            buffer_append(buffer, (char[]){'\\', *at}, 2);
        else
            buffer_printf(buffer, "\\u%04x", (unsigned)*at);
    }
    buffer_put_char(buffer, '"');
}

static locale_t c_locale_object;

static void create_c_locale(void)
{
    c_locale_object = newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

static locale_t c_locale(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_c_locale);
    return c_locale_object;
}

void buffer_printf_c(struct buffer *buffer, const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    locale_t before = uselocale(c_locale());
    int length = vasprintf(&text, format, arguments);
    uselocale(before);
    va_end(arguments);
    if (length < 0) {
        buffer->failed = true;
        return;
    }
    buffer_append(buffer, text, (size_t)length);
    free(text);
}

double text_to_double(const char *string, char **end)
{
    locale_t before = uselocale(c_locale());
    double value = strtod(string, end);
    uselocale(before);
    return value;
}

void buffer_put_json_double(struct buffer *buffer, double value)
{
    char digits[32];
    locale_t before = uselocale(c_locale());
    for (int precision = 15; precision <= 17; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, value);
        if (strtod(digits, NULL) == value)
            break;
    }
    uselocale(before);
    buffer_put_text(buffer, digits);
    if (!strpbrk(digits, ".e"))
        buffer_put_text(buffer, ".0");
}

size_t text_distance(const char *a, const char *b)
{
    enum { COMPARED = 64 };
    size_t a_length = strnlen(a, COMPARED), b_length = strnlen(b, COMPARED);
    size_t row[COMPARED + 1];
    for (size_t j = 0; j <= b_length; j++)
        row[j] = j;
    for (size_t i = 1; i <= a_length; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= b_length; j++) {
            size_t replace = diagonal + (a[i - 1] != b[j - 1]);
            diagonal = row[j];
            row[j] = MIN(replace, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[b_length];
}
