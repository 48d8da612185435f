#include "base/printable.h"

#include <stdio.h>

#include "base/text.h"

void spell_character(char escape[ESCAPE_BYTES], uint32_t c)
{
    if (c == '\n' || c == '\r' || c == '\t')
        snprintf(escape, ESCAPE_BYTES, "\\%c", c == '\n' ? 'n' : c == '\r' ? 'r' : 't');
    else
        snprintf(escape, ESCAPE_BYTES, c <= 0xff ? "\\x%02x" : "\\u%04x", c);
}

void copy_printable(char *destination, size_t capacity, const char *text, bool keeps_newlines)
{
    size_t size = 0;
    while (*text) {
        char escape[ESCAPE_BYTES];
        uint32_t c;
        size_t length = utf8_decode((struct text){text, strnlen(text, UTF8_MAX_BYTES)}, &c);
        struct text shown = {text, length};
        if (!length || (is_unsafe_to_print(c) && !(c == '\n' && keeps_newlines))) {
            spell_character(escape, length ? c : (uint8_t)*text);
            shown = text_of(escape);
        }
        if (size + shown.size >= capacity)
            break;
        memcpy(destination + size, shown.data, shown.size);
        size += shown.size;
        text += length ? length : 1;
    }
    destination[size] = '\0';
}
