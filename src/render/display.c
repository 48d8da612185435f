#include "render/display.h"

#include <stdlib.h>
#include <sys/ioctl.h>

#include "base/printable.h"
#include "base/text.h"
#include "render/char_width.h"

#define ELLIPSIS "..."

/* One character as it is shown. */
struct glyph {
    uint32_t code_point;
    size_t source_bytes;
    size_t width;
    char escape[ESCAPE_BYTES]; /* empty if it stands for itself */
};

static struct glyph glyph_at(const char *text)
{
    struct glyph glyph = {0};
    size_t length = utf8_decode((struct text){text, strnlen(text, 4)}, &glyph.code_point);
    uint32_t c = glyph.code_point;
    glyph.source_bytes = MAX(length, 1);
    if (length && !is_unsafe_to_print(c)) {
        glyph.width = char_width(c);
        return glyph;
    }
    spell_character(glyph.escape, c);
    glyph.width = strlen(glyph.escape);
    return glyph;
}

size_t display_width(const char *text)
{
    size_t width = 0;
    while (*text) {
        struct glyph glyph = glyph_at(text);
        width += glyph.width;
        text += glyph.source_bytes;
    }
    return width;
}

/* Appends as much of `*text` as fits, and moves past it. */
static size_t put_start(struct buffer *out, const char **text, size_t limit)
{
    size_t width = 0;
    while (**text) {
        struct glyph glyph = glyph_at(*text);
        if (glyph.width > limit - width)
            break;
        if (glyph.escape[0])
            buffer_put_text(out, glyph.escape);
        else
            buffer_append(out, *text, glyph.source_bytes);
        width += glyph.width;
        *text += glyph.source_bytes;
    }
    return width;
}

size_t display_put(struct buffer *out, const char *text, size_t limit)
{
    size_t full_width = display_width(text), ellipsis_width = strlen(ELLIPSIS);
    if (full_width <= limit || limit <= ellipsis_width)
        return put_start(out, &text, limit);

    size_t head_width = put_start(out, &text, (limit - ellipsis_width + 1) / 2);
    size_t tail_room = limit - ellipsis_width - head_width;
    buffer_put_text(out, ELLIPSIS);
    for (size_t rest_width = full_width - head_width; *text;) {
        struct glyph glyph = glyph_at(text);
        if (rest_width <= tail_room && glyph.width) /* an accent goes with its letter */
            break;
        rest_width -= glyph.width;
        text += glyph.source_bytes;
    }
    return head_width + ellipsis_width + put_start(out, &text, tail_room);
}

void display_put_json(struct buffer *out, const char *text)
{
    struct buffer quoted = {0};
    buffer_put_json_string(&quoted, text);
    for (const char *at = buffer_text(&quoted); *at;) {
        struct glyph glyph = glyph_at(at);
        if (glyph.escape[0])
            buffer_printf(out, "\\u%04x", glyph.code_point);
        else
            buffer_append(out, at, glyph.source_bytes);
        at += glyph.source_bytes;
    }
    out->failed |= quoted.failed;
    buffer_free(&quoted);
}

void display_put_wrapped(struct buffer *out, const char *text, size_t limit)
{
    while (*text) {
        size_t length = strlen(text);
        if (length > limit) {
            const char *space = memrchr(text, ' ', limit + 1);
            length = space && space > text ? (size_t)(space - text)
                                           : MAX(utf8_prefix(text_of(text), limit), 1);
        }
        buffer_append(out, text, length);
        buffer_put_char(out, '\n');
        text += length + strspn(text + length, " ");
    }
}

void display_take_paragraph(struct buffer *out, struct buffer *text, size_t limit)
{
    display_put_wrapped(out, buffer_text(text), limit);
    out->failed |= text->failed;
    buffer_free(text);
}

void display_take_line(struct buffer *out, struct buffer *text, size_t limit)
{
    display_put(out, buffer_text(text), limit);
    buffer_put_char(out, '\n');
    out->failed |= text->failed;
    buffer_free(text);
}

size_t terminal_width(int fd)
{
    struct winsize size;
    if (ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_col)
        return size.ws_col;
    const char *columns = getenv("COLUMNS");
    if (!columns)
        return 0;
    char *end;
    long width = strtol(columns, &end, 10);
    return width > 0 && !*end ? (size_t)width : 0;
}

const char *telling_thread_name(const char *name, const char *process_name, bool is_main)
{
    if (!*name || strcmp(name, process_name) != 0)
        return name;
    return is_main ? "main thread" : "";
}
