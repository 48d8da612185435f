/* NVTX's push and pop, as MXNet offered them: spans that each thread keeps on a stack. */
#include <pthread.h>
#include <stdlib.h>

#include "base/array.h"
#include "event/event.h"
#include "record/host/events.h"
#include "record/host/last_error.h"

#define ALPHA 0xff000000U

struct stack {
    opscope_span *spans; /* inert ones too, so that pops pair */
    size_t count;
    size_t capacity;
};

static pthread_key_t stack_key;
static bool has_stack_key;

static void release_stack(void *own)
{
    struct stack *stack = own;
    while (stack->count) /* no other thread can pop them */
        opscope_end(stack->spans[--stack->count]);
    free(stack->spans);
    free(stack);
}

static void create_stack_key(void)
{
    has_stack_key = pthread_key_create(&stack_key, release_stack) == 0;
}

/* NULL if there is no memory. */
static struct stack *own_stack(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_stack_key);
    struct stack *stack = has_stack_key ? pthread_getspecific(stack_key) : NULL;
    if (stack || !has_stack_key)
        return stack;
    stack = calloc(1, sizeof *stack);
    if (stack && pthread_setspecific(stack_key, stack) == 0)
        return stack;
    free(stack);
    return NULL;
}

int opscope_range_push(const char *name, uint32_t color)
{
    if (!name)
        return fail("a range's name must not be null");
    struct stack *stack = own_stack();
    if (!stack || !ARRAY_RESERVE(stack->spans, stack->capacity, stack->count + 1))
        return fail("out of memory");
    opscope_name interned = opscope_intern(CATEGORY_PUSHED, name);
    opscope_span span = {{0, 0}};
    if (opscope_enabled(interned))
        span = begin_in_color(interned, color & ALPHA ? color : color | ALPHA);
    stack->spans[stack->count++] = span;
    return 0;
}

int opscope_range_pop(void)
{
    struct stack *stack = own_stack();
    if (!stack || !stack->count)
        return fail("this thread has no range to pop");
    opscope_end(stack->spans[--stack->count]);
    return 0;
}
