/* The drain's state, kept in the journal: cursors, open spans, and each file's identity and size.
 * There are two slots and one word that says which holds, so a kill never leaves half of one. */
#pragma once

#include <stdbool.h>

#include "record/drain.h"

void checkpoint_save(struct drain *drain);

/* Restores a dead process's drain, but touches no file: `positions` are for capture_resume().
 * A journal with no checkpoint leaves the drain at its start. */
bool checkpoint_load(struct drain *drain, struct capture_position positions[OWNERS],
                     struct error *error);
