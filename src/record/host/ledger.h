/* The blocks that a capture saw allocated, and that are not yet freed. It is what makes a free of
 * anything older harmless. It takes its memory from the kernel, as its callers are allocators. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "record/journal_layout.h"

enum { LEDGER_MAX_DEVICES = 255 };

/* After the captures' ledgers comes one for VTune's counters. */
#define LEDGER_OF_TOOLS OWNERS
enum { LEDGERS = OWNERS + 1 };

struct block {
    uint64_t address;
    uint64_t requested; /* 0 for no block */
    uint64_t actual;
    uint32_t scope : 24; /* the numbers of names */
    uint32_t device : 8;
    uint32_t label : 24;
    uint32_t is_reused : 1;
    uint32_t is_pooled : 1; /* freed, but its allocator keeps it */
};

/* Whether anything was ever added, and not forgotten since. One load. */
bool ledger_is_used(enum owner owner);

/* False if there is no room. `replaced` is a block in use at that address, whose free was missed.
 */
bool ledger_add(enum owner owner, const struct block *block, struct block *replaced);

enum { LEDGER_TO_POOL = 1, LEDGER_PUT_OFF = 2 };

/* Returns the size of the block in use there, or 0. With LEDGER_PUT_OFF it returns 0, and keeps
 * the block for ledger_take_put_off(): its free cannot be recorded now. */
uint64_t ledger_remove(enum owner owner, unsigned device, uint64_t address, unsigned flags);
bool ledger_take_put_off(enum owner owner, struct block *block);

/* A copy of all blocks of the chosen devices, pooled ones too. Release it with free(). */
bool ledger_copy(enum owner owner, const bool is_chosen[LEDGER_MAX_DEVICES], struct block **blocks,
                 size_t *count);

/* Safe in a forked child, whatever other threads were doing. */
void ledger_forget(enum owner owner);
