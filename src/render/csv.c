#include "render/csv.h"

#include "render/display.h"

void csv_put_text(struct buffer *out, const char *text)
{
    struct buffer shown = {0};
    display_put(&shown, text, DISPLAY_UNLIMITED);
    const char *at = buffer_text(&shown);
    char first = at[strspn(at, " ")];
    buffer_put_text(out, ",\"");
    if (first && strchr("=+-@", first))
        buffer_put_char(out, '\''); /* quotes alone do not stop a formula */
    for (; *at; at++)
        buffer_repeat(out, *at, *at == '"' ? 2 : 1);
    buffer_put_char(out, '"');
    out->failed |= shown.failed;
    buffer_free(&shown);
}
