/* Takes records from the sorter, and mends their order where threads' stamps are too close to
 * tell it: each event's total says what the total was before it, and so which event it follows. */
#pragma once

#include <stdbool.h>

#include "analysis/memory_record.h"
#include "base/sorter.h"

enum { ORDER_WINDOW = 32 };

/* Set `sorter`, and zero the rest. */
struct memory_order {
    struct sorter *sorter;
    struct memory_record window[ORDER_WINDOW]; /* a ring */
    unsigned first;
    unsigned count;
};

/* The earliest record, or NULL if there are no more. */
const struct memory_record *memory_order_peek(struct memory_order *order);

/* Removes that record or, if it has a block, perhaps a rival from the same account, whose total
 * stands at `total_bytes`. */
struct memory_record memory_order_take(struct memory_order *order, int64_t total_bytes);
