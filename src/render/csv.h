/* Names on their way to a spreadsheet. */
#pragma once

#include "base/buffer.h"

/* Appends a comma and a quoted field, which is no formula and is as safe as display_put() makes it.
 */
void csv_put_text(struct buffer *out, const char *text);
