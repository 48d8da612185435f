/* Follows many waits back in time at once, and says who is to blame for each stretch of them. */
#pragma once

#include "analysis/why/graph.h"

/* A wait, or a part of one. */
struct stretch {
    struct window window;
    uint32_t wait;
};

struct charge {
    enum why_kind kind;
    enum why_doubt doubt;
    uint32_t job; /* these three are of work */
    enum why_how how;
    uint32_t other; /* the item that it held up */
    struct window window;
    uint32_t weight; /* how many of the stretches it held up */
};

typedef void charge_taker(void *context, const struct charge *charge);

struct walk *walk_create(struct graph *graph); /* NULL if there is no memory */
void walk_destroy(struct walk *walk);

/* Reorders the stretches. Their charges cover them exactly, in O((s + m) log (s + m)) time for s
 * stretches that lead to m jobs and waits. */
void walk_back(struct walk *walk, struct stretch *stretches, size_t count, charge_taker *take,
               void *context);
