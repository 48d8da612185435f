/* Writes what a selection leaves of some traces as one file, fit for a viewer. */
#pragma once

#include "cli/selection.h"
#include "format/output.h"

/* What went into the file. */
struct conversion {
    int64_t spans; /* unfinished ones too */
    int64_t samples;
    int64_t markers;
    int64_t length_ns;
    int64_t spans_read; /* before the selection, or 0 if there is none */
};

/* `name` picks the format. `output` is an empty file, and is left open. Folders among `paths` are
 * listed now, so an output inside one must be hidden. Fails if the selection leaves nothing. */
bool convert_selected(const struct selection *selection, const char *const *paths, size_t count,
                      const char *name, struct output *output, struct conversion *result,
                      struct error *error);

/* "1,200 of 5,000 spans and 3 markers in 1.20 s" */
void conversion_describe(const struct conversion *result, struct buffer *out);
