/* Strings: views, UTF-8 and JSON spelling. Nothing here depends on the host's locale. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/buffer.h"

/* Bytes that someone else owns. Not terminated, and not known to be UTF-8. */
struct text {
    const char *data;
    size_t size;
};

/* NULL is taken as "". */
static inline struct text text_of(const char *string)
{
    return string ? (struct text){string, strlen(string)} : (struct text){"", 0};
}

static inline bool text_equal(struct text a, struct text b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool text_has_prefix(const char *string, const char *prefix)
{
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

bool text_has_suffix(const char *string, const char *suffix);

/* Copies a string, cutting it between characters if it is too long. False if it was cut.
 * Safe in a signal handler. */
bool text_copy(char *destination, size_t capacity, struct text source);

/* Decodes the character that starts a non-empty text, and returns its length.
 * Returns 0 if the bytes there are not valid UTF-8. */
size_t utf8_decode(struct text text, uint32_t *code_point);

enum { UTF8_MAX_BYTES = 4 };

/* Returns the end of what it wrote. */
char *utf8_write(char *at, uint32_t code_point);

/* The character that starts with `first`. It takes `second` too if it is above U+FFFF.
 * Half of a pair is U+FFFD. */
uint32_t utf16_decode(uint32_t first, uint32_t second);

/* The longest prefix of at most `limit` bytes that does not split a character. */
size_t utf8_prefix(struct text text, size_t limit);

/* Appends `text` with each invalid byte, and each NUL, replaced by U+FFFD. */
void buffer_put_utf8(struct buffer *buffer, struct text text);

/* The same as a new string, or NULL if there is no memory. */
char *text_duplicate(struct text text);

/* Appends a quoted JSON string. `string` must be valid UTF-8. */
void buffer_put_json_string(struct buffer *buffer, const char *string);

/* The fewest digits that read back as the same finite value, with a "." or an exponent. */
void buffer_put_json_double(struct buffer *buffer, double value);

/* buffer_printf and strtod in the "C" locale: the host may have chosen a decimal comma. */
void buffer_printf_c(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);
double text_to_double(const char *string, char **end);

/* The number of single-character edits between two strings, of which 64 bytes are compared. */
size_t text_distance(const char *a, const char *b);
