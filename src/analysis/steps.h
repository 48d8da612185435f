/* The steps of each process, which a first reading of a trace finds for a second to use.
 *
 * They are the spans of the program's Frame that stopped first, or else the optimizer's.
 * analysis/name_roles.c says which spans of other tools count as these. A guest stream follows the
 * steps of its process, if that has any. */
#pragma once

#include <stdbool.h>

#include "analysis/name_roles.h"
#include "base/error.h"
#include "event/window.h"

struct step {
    int64_t number; /* its Frame's, if those rise; otherwise its place, from 0 */
    int64_t start_ns;
    int64_t end_ns;
    int64_t self_ns;
    uint32_t process; /* its place in `processes` */
    uint32_t name;    /* only while its stream is read */
};

struct stepping_process {
    char *host;
    int64_t pid;
    char *category; /* of its Frame. Both are NULL if it has no steps */
    char *name;
    size_t first; /* its selected steps in `items`, by their start */
    size_t count;
    struct window window;
    struct window lifetime;
    bool is_guest;
    size_t leader; /* 1 + the place of the process whose steps it follows, or 0 */
};

struct steps {
    struct sink sink;
    struct name_roles roles;
    struct step *items;
    size_t count;
    size_t capacity;
    struct stepping_process *processes; /* one for each stream, in their order */
    size_t process_count;
    size_t process_capacity;
    size_t stream_first;  /* where the stream that is being read starts in `items` */
    struct window window; /* around those of all processes, for one that has no steps */
    bool has_guests;
    bool out_of_memory;
};

/* Either the steps numbered from `first` to `last`, or all that follows the first `skipped`. */
struct step_selection {
    bool is_range;
    int64_t first;
    int64_t last;
    uint64_t skipped;
};

void steps_init(struct steps *steps);
void steps_free(struct steps *steps);

/* Forgets the other steps, and sets the windows. Fails if none is left. */
bool steps_select(struct steps *steps, struct step_selection selection, struct error *error);

/* One sink's place in the second reading. Set `steps`, and zero the rest. */
struct step_cursor {
    const struct steps *steps;
    size_t next_process;
    const struct stepping_process *process;
    bool is_in_stream;
};

/* The step of this stream that holds a moment, or NULL. */
const struct step *step_cursor_find(struct step_cursor *cursor, const struct stream *stream,
                                    int64_t time_ns);

/* Call at the end of every stream. */
void step_cursor_leave(struct step_cursor *cursor, const struct stream *stream);

/* A window_chooser, whose context is a cursor of its own. */
struct window step_cursor_window(void *cursor, const struct stream *stream);

#define STEPS_ADVICE                                                        \
    "make each step a Frame. In PyTorch, profile_layers=true makes one of " \
    "each optimizer step. With torch.profiler, pass a schedule and call its step()"
