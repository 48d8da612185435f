/* Characters that could move a terminal's cursor, change its colours or reorder a line. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { ESCAPE_BYTES = 12 };

static inline bool is_unsafe_to_print(uint32_t c)
{
    bool is_control = c < 0x20 || (c >= 0x7f && c <= 0x9f);
    bool is_line_break = c == 0x2028 || c == 0x2029;
    bool is_bidi_control = c == 0x61c || c == 0x200e || c == 0x200f ||
                           (c >= 0x202a && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
    return is_control || is_line_break || is_bidi_control;
}

/* As \n, \x1b or \u202e. */
void spell_character(char escape[ESCAPE_BYTES], uint32_t c);

/* Copies a message, which may quote any path or name, with those and any bytes that are not UTF-8
 * spelled out. It is cut to fit. */
void copy_printable(char *destination, size_t capacity, const char *text, bool keeps_newlines);
