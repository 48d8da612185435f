/* Commands from `opscope ctl` and `opscope top`, which come through the journal. They are for the
 * capture of `opscope run` if there is one, and else for the program's. */
#pragma once

#include <stdbool.h>

#include "record/drain.h"

struct remote {
    struct drain *drain;
    bool has_caught_up; /* with what the job was told before this process had a journal */
    size_t reply_reserved;
};

/* On the drain thread. False if the program is in a call of its own, and it must be tried again. */
bool remote_serve(struct remote *remote);
