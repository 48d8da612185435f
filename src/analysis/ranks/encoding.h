/* A set as bytes, so that each node can reduce its own traces and one reader can join them.
 * The encoding is part of the .ops format, and docs/ops-format.md specifies it. */
#pragma once

#include "analysis/ranks/collectives.h"

void rank_set_encode(const struct rank_set *set, struct buffer *out);

/* The same, but it takes the processes out of the set, and writes nothing if there is no news. */
void rank_set_drain(struct rank_set *set, struct buffer *out);

/* Adds the encoded processes to the set, which is then as if it had gathered them itself. Returns
 * false, with no process added, if the bytes are not such an encoding or there is no memory. */
bool rank_set_merge(struct rank_set *set, struct cursor encoded);
