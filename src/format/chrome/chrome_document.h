/* The shape of a Chrome trace's text: an object, a bare array, or events with nothing around them.
 */
#pragma once

#include "format/chrome/chrome_trace.h"
#include "format/input.h"

/* Adds the events, and what the file says of itself, to `trace`. */
bool chrome_document_read(struct input *input, struct chrome_trace *trace, struct error *error);
