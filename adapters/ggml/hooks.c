/* Stands in for five functions of ggml's scheduler. `opscope run` preloads this into every process,
 * so it runs no code until one of them is called, and only then loads the tracer and the recorder.
 */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "../preload/libraries.h"
#include "scheduler.h"

#define CALLER __builtin_return_address(0)

enum { GGML_STATUS_FAILED = -1 };

/* Reused but never freed, so that looking one up needs no lock for a fork to leave held. */
struct entry {
    _Atomic(const void *) key; /* a scheduler; itself while it is being filled; NULL if vacant */
    struct entry *next;
    struct scheduler scheduler;
};

static _Atomic(struct entry *) entries;
static _Atomic(__typeof__(opscope_ggml_trace) *) trace;

static struct entry *find_entry(const struct ggml_backend_sched *sched)
{
    struct entry *entry = sched ? entries : NULL;
    while (entry && entry->key != sched)
        entry = entry->next;
    return entry;
}

static struct entry *claim_entry(void)
{
    for (struct entry *entry = entries; entry; entry = entry->next) {
        const void *vacant = NULL;
        if (atomic_compare_exchange_strong(&entry->key, &vacant, entry))
            return entry;
    }
    struct entry *entry = calloc(1, sizeof *entry);
    if (!entry)
        return NULL;
    entry->key = entry;
    while (!atomic_compare_exchange_weak(&entries, &entry->next, entry))
        continue;
    return entry;
}

/* What this ggml lacks is left NULL. */
static struct scheduler bind_to(void *library, struct ggml_backend_sched *sched)
{
    struct scheduler scheduler = {.sched = sched, .library = library};
    if (library) {
        scheduler.compute = dlsym(library, "ggml_backend_sched_graph_compute");
        scheduler.compute_async = dlsym(library, "ggml_backend_sched_graph_compute_async");
        scheduler.set_callback = dlsym(library, "ggml_backend_sched_set_eval_callback");
        scheduler.free = dlsym(library, "ggml_backend_sched_free");
        dlerror();
    }
    return scheduler;
}

/* A scheduler that was made behind our back, as through dlsym(), is only passed along: its
 * callback may have been set in the same way. */
static struct scheduler look_up(struct ggml_backend_sched *sched, const void *caller)
{
    const struct entry *entry = find_entry(sched);
    if (entry)
        return entry->scheduler;
    void *library = open_real_library("ggml_backend_sched_new", caller);
    struct scheduler scheduler = bind_to(library, sched);
    if (library)
        dlclose(library);
    return scheduler;
}

static struct tracer *create_tracer(struct scheduler *scheduler)
{
    static atomic_bool has_failed;
    if (has_failed)
        return NULL;
    void *library = open_sibling_library("libopscope_ggml_tracer.so");
    __typeof__(opscope_ggml_tracer_create) *create =
        library ? dlsym(library, "opscope_ggml_tracer_create") : NULL;
    if (!create) {
        has_failed = true;
        dprintf(2, "opscope: ggml's operators are not recorded: %s\n", dlerror());
        return NULL;
    }
    trace = dlsym(library, "opscope_ggml_trace");
    return create(scheduler);
}

/* It has had four, five and six parameters, all integers or pointers. Passing on more words than
 * the caller gave does no harm, and passing on fewer would. */
#define WORDS(type) type a, type b, type c, type d, type e, type f, type g, type h, type i, type j

EXPORTED struct ggml_backend_sched *ggml_backend_sched_new(WORDS(uintptr_t))
{
    void *library = open_real_library(__func__, CALLER);
    if (!library)
        return NULL;
    __typeof__(ggml_backend_sched_new) *create = dlsym(library, __func__);
    struct ggml_backend_sched *sched = create(a, b, c, d, e, f, g, h, i, j);
    struct entry *entry = find_entry(sched); /* if its last user was freed behind our back */
    if (!entry && !(sched && (entry = claim_entry()))) {
        dlclose(library);
        return sched;
    }
    entry->scheduler = bind_to(library, sched);
    entry->scheduler.tracer = create_tracer(&entry->scheduler);
    entry->key = sched;
    return sched;
}

EXPORTED void ggml_backend_sched_free(struct ggml_backend_sched *sched)
{
    if (!sched) /* nothing tells whose it is, and every ggml ignores it */
        return;
    struct scheduler scheduler = look_up(sched, CALLER);
    struct entry *entry = find_entry(sched);
    if (entry)
        entry->key = NULL;
    if (scheduler.free)
        scheduler.free(sched);
    free(scheduler.tracer);
    if (entry)
        dlclose(scheduler.library);
}

EXPORTED void ggml_backend_sched_set_eval_callback(struct ggml_backend_sched *sched,
                                                   eval_callback *callback, void *data)
{
    struct scheduler scheduler = look_up(sched, CALLER);
    struct entry *entry = find_entry(sched);
    if (entry) {
        entry->scheduler.callback = callback;
        entry->scheduler.callback_data = data;
    }
    if (scheduler.set_callback && !scheduler.is_being_traced)
        scheduler.set_callback(sched, callback, data);
}

static int compute_with(const struct scheduler *scheduler, compute_function *compute,
                        struct ggml_cgraph *graph)
{
    if (!compute)
        return GGML_STATUS_FAILED;
    /* One of the two calls the other, through us or not, as ggml happens to be built. */
    if (!scheduler->tracer || scheduler->is_being_traced)
        return compute(scheduler->sched, graph);
    return atomic_load(&trace)(scheduler->tracer, compute, graph);
}

EXPORTED int ggml_backend_sched_graph_compute(struct ggml_backend_sched *sched,
                                              struct ggml_cgraph *graph)
{
    struct scheduler scheduler = look_up(sched, CALLER);
    return compute_with(&scheduler, scheduler.compute, graph);
}

EXPORTED int ggml_backend_sched_graph_compute_async(struct ggml_backend_sched *sched,
                                                    struct ggml_cgraph *graph)
{
    struct scheduler scheduler = look_up(sched, CALLER);
    return compute_with(&scheduler, scheduler.compute_async, graph);
}

/* gcc's AddressSanitizer refuses to start behind a preloaded library. `opscope run` also says this
 * in ASAN_OPTIONS, for a program with defaults of its own; this is for a script that resets it. */
EXPORTED const char *__asan_default_options(void) // NOLINT: the name is the sanitizer's
{
    return "verify_asan_link_order=0";
}
