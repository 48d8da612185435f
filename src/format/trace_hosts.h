/* Which hosts some traces are from, without reading their events. */
#pragma once

#include "base/error.h"
#include "event/correction.h"

/* Adds to `hosts` that of each .ops stream, and the first that each JSON file names near its start.
 * `clock_count` also counts the ranks whose host has no name. The paths must be files that can be
 * read again. What cannot be read is passed over in silence. */
bool trace_list_hosts(const char *const *paths, size_t count, struct corrections *hosts,
                      size_t *clock_count, struct error *error);

/* Whether some process has been reduced, and its events are in none of the files. */
bool trace_lacks_events(const char *const *paths, size_t count);
