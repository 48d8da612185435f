/* The ranges that the calling thread has pushed: a stack for each owner, such as a domain. */
#pragma once

#include <opscope/opscope.h>

struct pushed {
    opscope_span span;
    uint64_t tag; /* the caller's */
};

/* Returns the depth, from 0, or -1 if there is no memory. A stack that grows too deep forgets its
 * older half, whose spans stay unfinished: pushes that leak cost no more, and later ones pair. */
int stack_push(const void *owner, opscope_span span, uint64_t tag);

/* Returns the depth that it had, or -1 if the stack is empty. */
int stack_pop(const void *owner, opscope_span *span);

/* The innermost, or NULL. Valid until the thread's next push. */
struct pushed *stack_top(const void *owner);
struct pushed *stack_find(const void *owner, uint64_t tag);
