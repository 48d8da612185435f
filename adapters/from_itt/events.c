/* Events. Ending one is optional, and only a later call shows which the program does. So a start is
 * a span, unless the thread has left one open and the event has never been ended: then it is a
 * mark.
 */
#include <string.h>

#include "collector.h"
#include "stacks.h"

enum { MAX_EVENTS = 4096, FAILED = -1 };

struct event {
    struct symbol symbol;
    _Atomic bool has_ends;
};

static const char category[] = "event", mark_category[] = "event,instant_marker";

DEFINE_SYMBOLS(events, struct event, MAX_EVENTS, NULL);

/* The number after the last slot's. */
static struct event other_event = {{NULL, NAME_FOLDED, sizeof NAME_FOLDED - 1, 2 * MAX_EVENTS},
                                   false};

static __itt_event on_event_create(const char *name, int length)
{
    if (!name)
        return 0;
    size_t limit = length > 0 && length < SYMBOL_MAX_BYTES ? (size_t)length : SYMBOL_MAX_BYTES;
    const struct event *event = symbols_get(&events, NULL, name, strnlen(name, limit));
    return (__itt_event)(event ? event : &other_event)->symbol.slot + 1;
}

static struct event *event_of(__itt_event handle)
{
    size_t slot = (size_t)handle - 1;
    return slot == other_event.symbol.slot ? &other_event : symbols_at(&events, slot);
}

/* The tag counts the marks that were made within a span, in case they are ended after all. */
static int on_event_start(__itt_event handle)
{
    const struct event *event = event_of(handle);
    if (!event)
        return FAILED;
    struct pushed *open = event->has_ends ? NULL : stack_top(event);
    if (open)
        open->tag++;
    else if (is_silenced())
        stack_push(event, (opscope_span){0}, 0);
    else
        stack_push(event, label_begin_text(category, event->symbol.text, event->symbol.size), 0);
    if (open && !is_silenced())
        label_mark(mark_category, event->symbol.text, OPSCOPE_MARK_THREAD);
    return 0;
}

static int on_event_end(__itt_event handle)
{
    struct event *event = event_of(handle);
    struct pushed *open = event ? stack_top(event) : NULL;
    if (!open)
        return FAILED;
    if (!event->has_ends)
        event->has_ends = true;
    if (open->tag) {
        open->tag--;
    } else {
        opscope_span span;
        stack_pop(event, &span);
        opscope_end(span);
    }
    return 0;
}

const struct hook event_hooks[] = {HOOK(event_create), HOOK(event_start), HOOK(event_end), {0}};
