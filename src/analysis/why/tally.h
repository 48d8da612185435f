/* Charges, added up into causes. */
#pragma once

#include "analysis/why/walk.h"

/* Set `graph`, and zero the rest. */
struct cause_tally {
    struct graph *graph;
    GRAPH_ARRAY(struct tally_row, row);
    struct hash_index index;
};

/* A charge_taker. */
void cause_tally_charge(void *context, const struct charge *charge);

/* A part of a thread's own span. `is_new` counts the span. */
void cause_tally_own(struct cause_tally *tally, uint32_t name, struct window window, bool is_new);

/* Empties the tally into causes, longest first. */
struct why_cause *cause_tally_take(struct cause_tally *tally, size_t *count);

void causes_free(struct why_cause *causes, size_t count);
