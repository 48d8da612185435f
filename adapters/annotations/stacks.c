#include "stacks.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_DEPTH = 8, MAX_DEPTH = 16384 };

/* An empty one passes to the next owner that needs it, so the list stays short. */
struct stack {
    const void *owner;
    struct stack *next;
    struct pushed *items;
    int depth, capacity;
};

static _Thread_local struct stack *stacks;
static pthread_key_t exit_key;
static bool has_exit_key;

static void free_stacks(void *unused)
{
    (void)unused;
    for (struct stack *stack; (stack = stacks); free(stack)) {
        stacks = stack->next;
        free(stack->items);
    }
}

static void create_exit_key(void)
{
    has_exit_key = pthread_key_create(&exit_key, free_stacks) == 0;
}

static struct stack *stack_of(const void *owner)
{
    struct stack *stack = stacks;
    while (stack && stack->owner != owner)
        stack = stack->next;
    return stack;
}

static struct stack *take_stack(const void *owner)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct stack *stack = stacks;
    while (stack && stack->depth)
        stack = stack->next;
    if (!stack && (stack = calloc(1, sizeof *stack))) {
        pthread_once(&once, create_exit_key);
        if (has_exit_key)
            pthread_setspecific(exit_key, stack);
        stack->next = stacks;
        stacks = stack;
    }
    if (stack)
        stack->owner = owner;
    return stack;
}

static bool make_room(struct stack *stack)
{
    int capacity = stack->capacity ? 2 * stack->capacity : FIRST_DEPTH;
    struct pushed *items =
        capacity <= MAX_DEPTH ? realloc(stack->items, (size_t)capacity * sizeof *items) : NULL;
    if (items) {
        stack->items = items;
        stack->capacity = capacity;
    } else if (stack->items) {
        stack->depth /= 2;
        memcpy(stack->items, stack->items + stack->depth, (size_t)stack->depth * sizeof *items);
    }
    return stack->items != NULL;
}

int stack_push(const void *owner, opscope_span span, uint64_t tag)
{
    struct stack *stack = stack_of(owner);
    if ((!stack && !(stack = take_stack(owner))) ||
        (stack->depth == stack->capacity && !make_room(stack)))
        return -1;
    stack->items[stack->depth] = (struct pushed){span, tag};
    return stack->depth++;
}

int stack_pop(const void *owner, opscope_span *span)
{
    struct stack *stack = stack_of(owner);
    if (!stack || !stack->depth) {
        *span = (opscope_span){0};
        return -1;
    }
    *span = stack->items[--stack->depth].span;
    return stack->depth;
}

struct pushed *stack_top(const void *owner)
{
    struct stack *stack = stack_of(owner);
    return stack && stack->depth ? &stack->items[stack->depth - 1] : NULL;
}

struct pushed *stack_find(const void *owner, uint64_t tag)
{
    struct stack *stack = stack_of(owner);
    for (int left = stack ? stack->depth : 0; left > 0; left--)
        if (stack->items[left - 1].tag == tag)
            return &stack->items[left - 1];
    return NULL;
}
