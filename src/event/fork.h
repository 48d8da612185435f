/* Hands one stream to two sinks. It takes no summaries. */
#pragma once

#include "event/sink.h"

struct fork {
    struct sink sink; /* for the source */
    struct sink *branches[2];
};

void fork_init(struct fork *fork, struct sink *first, struct sink *second);
