/* A capture's file as a series of parts, of which keep_last deletes the oldest. */
#pragma once

#include "record/capture.h"

/* Opens a new, locked part of the trace at `whole_path`. */
bool segment_create(const char *whole_path, uint64_t stream_id, uint64_t segment,
                    struct output *output, struct error *error);

/* Starts the next segment with a summary of all before, if one is due or `is_last`.
 * On success, the caller saves a checkpoint and then gives `previous` to capture_retire(). */
bool capture_next_segment(struct capture *capture, bool is_last, struct output *previous);
void capture_retire(struct capture *capture, struct output *previous);

/* A dead process's statistics died with it, but its segments can give them again. */
void capture_reload_segments(struct capture *capture, const struct writer_state *state);
