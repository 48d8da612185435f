/* The two ways into Perfetto's UI: a link that has it fetch the trace, and a page of ours that
 * holds it in a frame and posts the trace to it. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"

/* Its content security policy lets it fetch from no other port of this machine. */
enum { PERFETTO_PORT = 9001, MAX_UI_BYTES = 1024 };

/* Both hold only characters that need no escaping in a header, an attribute or a script's string.
 */
struct ui {
    char url[MAX_UI_BYTES];
    char origin[MAX_UI_BYTES]; /* as a browser spells it */
};

/* False unless it is a plain http or https URL. */
bool ui_parse(const char *url, struct ui *ui);

/* `file_name` is the trace's, relative to the page, and needs no escaping either. */
void ui_put_page(const struct ui *ui, const char *file_name, struct buffer *out);
