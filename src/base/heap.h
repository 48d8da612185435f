/* A binary heap in the caller's array, of any type. `comes_before` compares two items by value. */
#pragma once

#include <stddef.h>

/* Adds `item` to a heap of `count`, which has room for one more. */
#define HEAP_ADD(heap, count, item, comes_before)                                     \
    do {                                                                              \
        size_t at_ = (count);                                                         \
        for (; at_ && comes_before(item, (heap)[(at_ - 1) / 2]); at_ = (at_ - 1) / 2) \
            (heap)[at_] = (heap)[(at_ - 1) / 2];                                      \
        (heap)[at_] = (item);                                                         \
    } while (0)

/* Replaces the first of `count` with `item`, which is none of them. */
#define HEAP_REPLACE_FIRST(heap, count, item, comes_before)                                    \
    do {                                                                                       \
        size_t at_ = 0, count_ = (count);                                                      \
        for (size_t child_ = 1; child_ < count_; at_ = child_, child_ = 2 * at_ + 1) {         \
            child_ += child_ + 1 < count_ && comes_before((heap)[child_ + 1], (heap)[child_]); \
            if (!comes_before((heap)[child_], item))                                           \
                break;                                                                         \
            (heap)[at_] = (heap)[child_];                                                      \
        }                                                                                      \
        (heap)[at_] = (item);                                                                  \
    } while (0)
