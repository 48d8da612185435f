/* The sink that adds each process which has a rank to a set. It reads our own collectives and
 * torch.profiler's. */
#pragma once

#include "analysis/ranks/collectives.h"
#include "base/error.h"

enum gather_depth {
    GATHER_COLLECTIVES, /* quicker, but with no activities, shares or idle parts */
    GATHER_ALL,
};

struct gatherer;

/* NULL if there is no memory. The set must outlive it. */
struct gatherer *gatherer_create(struct rank_set *set, enum gather_depth depth);
void gatherer_destroy(struct gatherer *gatherer);

struct sink *gatherer_sink(struct gatherer *gatherer);

/* Call it after reading: the last process may not be in the set until then. */
bool gatherer_finish(struct gatherer *gatherer, struct error *error);
