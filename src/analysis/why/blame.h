/* The rules: who is to blame for one job or wait at one moment. */
#pragma once

#include "analysis/why/graph.h"

/* Either it is explained, or the blame passes to `next`. */
struct blame {
    int64_t since_ns; /* it holds back to here */
    uint32_t next;
    uint8_t how;  /* of `next` */
    uint8_t kind; /* if there is none: work is the item's own */
    uint8_t doubt;
};

/* For the instant just before `time_ns`. `since_ns` is always earlier than that. */
struct blame blame_at(const struct graph *graph, uint32_t at, int64_t time_ns);

/* Whether events were dropped in that time. */
bool graph_has_gap(const struct graph *graph, int64_t from_ns, int64_t to_ns);
