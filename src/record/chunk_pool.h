/* Handing chunks out and taking them back. No locks: all of it is safe in a signal handler. */
#pragma once

#include <stdbool.h>

#include "record/journal.h"

/* A chunk that no one else has, or NULL if the pool is spent. Wakes the drain when it is due. */
struct chunk *chunk_pool_take(struct journal *journal, enum chunk_size size);

void chunk_pool_give_back(struct journal *journal, struct chunk *chunk);

enum chunk_size chunk_size_of(const struct journal *journal, const struct chunk *chunk);

/* Whether so much has been taken since the drain last looked that it should look again. */
bool chunk_pool_needs_draining(const struct journal *journal);

/* Makes that so, and wakes the drain. */
void chunk_pool_demand_draining(struct journal *journal);
