/* What is being recorded right now, and for whom: the state that the hot path reads. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "opscope/opscope.h"
#include "record/journal_layout.h"
#include "record/settings.h"

/* The top byte of an opscope_name. The rest is its number. */
enum name_class {
    CLASS_USER = 1 << 0,
    CLASS_SYMBOLIC = 1 << 1,
    CLASS_IMPERATIVE = 1 << 2,
    CLASS_API = 1 << 3,
    CLASS_MEMORY = 1 << 4,
    CLASS_LAYER = 1 << 5,
    CLASS_CUSTOM = 1 << 6,  /* no switch: operators within its spans take its name */
    CLASS_COUNTED = 1 << 7, /* no switch: its spans drive the API counters */
};

/* A route is the bits of the owners that want a name. With one of these too, it is never 1, 2
 * or 3, which keeps it off the fast path. */
enum { ROUTE_TOOLS = 1 << 6, ROUTE_SLOW = 1 << 7 };

/* A page that the kernel zeroes in a child, so that even a fork that runs no handlers cannot
 * write into its parent's journal. */
struct hot_page {
    _Alignas(4096) _Atomic uint8_t routes[256]; /* by a name's class */
    _Atomic bool is_ours;
    _Atomic intptr_t producer_offset; /* see producer_learn_offset(); 0 if there is none */
};

extern __attribute__((visibility("hidden"))) struct hot_page hot_page;

static ALWAYS_INLINE unsigned route_of(uint32_t name)
{
    return atomic_load_explicit(&hot_page.routes[name >> NAME_INDEX_BITS], memory_order_relaxed);
}

/* Whether its events need a journal and a drain, which those for the tools alone do not. */
static inline bool is_routed_to_journal(uint32_t name)
{
    return (route_of(name) & ~(unsigned)ROUTE_TOOLS) != 0;
}

void switches_init(void);

/* Follows a capture's settings and state. A new schedule starts from its first step. Needs
 * process_lock(). */
void switches_set(enum owner owner, const struct settings *settings, opscope_state state);
void switches_restart_schedule(enum owner owner);

/* In a forked child, keeps events off the fast path until it has settled. DETOUR_ALL does so even
 * for those that no capture wants, which is how a child of a paused job hears `opscope ctl`.
 * Needs process_lock(). */
enum detour { DETOUR_NONE, DETOUR_WANTED, DETOUR_ALL };
void switches_set_detour(enum detour wanted);

/* The attached tools get those of these classes that a capture's settings have on, whatever its
 * state. Needs process_lock(). */
void switches_set_tools(unsigned classes, bool are_paused);

/* Turns all off for good. Needs process_lock(). */
void switches_close(void);

/* Tells the adapters of any change. Call without process_lock(). */
void switches_notify(void);

/* When the capture last began to record layers, by the monotonic clock. */
int64_t switches_layers_since_ns(enum owner owner);

/* A capture's optimizer steps. All is 0 again when it starts, or moves to another file. */
struct optimizer_steps {
    _Atomic int64_t done;
    _Atomic int64_t start_ns; /* of the one under way */
    _Atomic bool has_met_model;
};

struct optimizer_steps *switches_optimizer_steps(enum owner owner);

/* Each of these may end a step. An optimizer does so only for a program that marks none itself. */
void switches_frame_ended(uint32_t name);
void switches_optimizer_stepped(void);

void switches_frame_started(void);
