/* Names for constructs, such as "task at solve.c:12 in solve". The runtime gives only the address
 * that its call returns to. Each is looked up in its file once, and then found without a lock. */
#pragma once

#include <opscope/opscope.h>

enum construct { REGION, PARALLEL, BARRIER, TASK, TASKLOOP, TASKWAIT, TASKGROUP, CONSTRUCTS };

struct place;

void places_init(const void *code_of_runtime);

/* NULL if the address says nothing: after a tail call it is the runtime's own. `around` is the
 * enclosing region's or task's, if there is one. A place is never freed. */
struct place *place_of(const void *code, const struct place *around);

/* Either may be NULL. */
opscope_name construct_name(enum construct construct, struct place *place, struct place *around);
