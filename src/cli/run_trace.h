/* The launcher's hold on FILE: it is empty and locked while the job writes FILE.parts/. */
#pragma once

#include <stdbool.h>

#include "cli/run_place.h"
#include "format/output.h"
#include "record/settings.h"

struct run_trace {
    struct run_place place; /* set before it is claimed */
    struct output placeholder;
    char id[40];
    char scratch[PATH_MAX]; /* the folder that holds it, if it is not to be kept */
    int watcher;            /* hears of each part that is made; -1 if it could not be had */
};

/* `name` is as the user wrote it. `journal_dir` is absolute, or "". */
bool run_trace_claim(struct run_trace *trace, const char *name, const struct settings *settings,
                     const char *journal_dir, struct error *error);

/* Once the job is over. If someone removed the trace meanwhile, and the events of processes that
 * had ended went with it, or if a process could not write to it as another user, says so and marks
 * it incomplete. False if nothing is left at all. `journal_dir` may be NULL. */
bool run_trace_check(struct run_trace *trace, const char *journal_dir);

/* If the job has written a file of its own under the trace's name, as MXNet does with
 * profile.json, leaves it alone and moves the trace to a name beside it. */
void run_trace_make_way(struct run_trace *trace);

void run_trace_discard(const struct run_trace *trace);
