/* A set as bytes, so that each node can reduce its own traces and one reader can join them. */
#pragma once

#include "analysis/ranks/collectives.h"

void rank_set_encode(const struct rank_set *set, struct buffer *out);

/* Adds the encoded processes to the set, which is then as if it had gathered them itself. Returns
 * false, with no process added, if the bytes are not such an encoding or there is no memory. */
bool rank_set_merge(struct rank_set *set, struct cursor encoded);
