/* Between the recorder and the libraries that pass its events on to another tool. Not frozen.
 *
 * The recorder does all the bookkeeping. It never calls a bridge from a signal handler, from
 * within malloc() or from within a bridge, and it ends each range in a way that its binding allows.
 */
#ifndef OPSCOPE_BRIDGE_H
#define OPSCOPE_BRIDGE_H

#include "opscope.h"

/* A bridge exports one `const struct opscope_bridge` under this name. */
#define OPSCOPE_BRIDGE_SYMBOL "opscope_bridge_1"

enum opscope_bridge_kind {
    OPSCOPE_BRIDGE_TASK,     /* any span that is none of the next five */
    OPSCOPE_BRIDGE_OPERATOR, /* a custom one too */
    OPSCOPE_BRIDGE_FRAME,
    OPSCOPE_BRIDGE_EVENT,
    OPSCOPE_BRIDGE_LAYER,
    OPSCOPE_BRIDGE_PUSHED, /* of opscope_range_push() */
    OPSCOPE_BRIDGE_MARK,
    OPSCOPE_BRIDGE_COUNTER,
    OPSCOPE_BRIDGE_KINDS
};

/* What a tool demands of a range's end. */
enum opscope_bridge_binding {
    OPSCOPE_BRIDGE_LOOSE,     /* nothing */
    OPSCOPE_BRIDGE_ON_THREAD, /* that it comes on the thread that began it */
    OPSCOPE_BRIDGE_STACKED    /* ... and after those of the stacked ranges that began later */
};

struct opscope_bridge {
    /* Every kind must also have a loose form, for spans that do not keep to this. */
    enum opscope_bridge_binding bindings[OPSCOPE_BRIDGE_KINDS];

    /* What the calls below get as `name`, or NULL. It is kept for good. These calls come one at a
     * time, and their strings do not last. */
    void *(*describe)(enum opscope_bridge_kind kind, const char *domain, const char *text);

    /* `color` is ARGB, or 0 for the name's own. The result is given to end(). */
    uint64_t (*begin)(void *name, bool is_loose, uint32_t color);
    void (*end)(void *name, bool is_loose, uint64_t range);

    void (*mark)(void *name, opscope_mark_scope scope);
    void (*name_thread)(const char *text);

    /* NULL for a tool that has no such thing. */
    void (*sample)(void *name, double value);
    void (*collect)(bool is_on);
};

#endif
