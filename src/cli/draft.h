/* A verb's output, made under another name so that a failure leaves an earlier one as it was.
 * A process has one at a time. */
#pragma once

#include "format/output.h"
#include "format/trace_folder.h"

struct draft {
    struct output output;
    const char *name;
    char path[PATH_MAX]; /* where it will go, with links followed */
};

/* Refuses a name that is one of the inputs, or a trace in use. The name must outlive the draft. */
bool draft_open(struct draft *draft, const char *name, const struct path_list *inputs,
                struct error *error);

/* Puts it in place if `is_whole` and every write succeeded, and otherwise removes it. */
bool draft_close(struct draft *draft, bool is_whole, struct error *error);
