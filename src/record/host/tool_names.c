#include "record/host/tool_names.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>

#include "base/array.h"
#include "event/event.h"
#include "record/host/names.h"
#include "record/host/producer.h"
#include "record/host/switches.h"

enum { SHELF_NAMES = 4096, SHELF_BYTES = SHELF_NAMES * sizeof(struct tool_name) };

static _Atomic(struct tool_name *) shelves[(NAME_INDEX_MASK + 1) / SHELF_NAMES];
static struct lock describing;
static _Atomic(struct producer *) fork_holder;

struct tool_name *tool_name_of(opscope_name name)
{
    uint32_t index = name & NAME_INDEX_MASK;
    struct tool_name *shelf = shelves[index / SHELF_NAMES];
    if (!shelf) {
        int saved_errno = errno;
        struct tool_name *made =
            mmap(NULL, SHELF_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        errno = saved_errno;
        if (made == MAP_FAILED)
            return NULL;
        if (atomic_compare_exchange_strong(&shelves[index / SHELF_NAMES], &shelf, made))
            shelf = made;
        else
            munmap(made, SHELF_BYTES);
    }
    return &shelf[index % SHELF_NAMES];
}

static bool cut_suffix(char *text, const char *suffix)
{
    bool has_it = text_has_suffix(text, suffix);
    if (has_it)
        text[strlen(text) - strlen(suffix)] = '\0';
    return has_it;
}

/* Leaves the domain's name in `category`. */
static enum opscope_bridge_kind classify(opscope_name name, enum tool_use use, char *category)
{
    unsigned class = name >> NAME_INDEX_BITS;
    if (use == USE_MARK)
        cut_suffix(category, CATEGORY_MARKER_SUFFIX);
    if (use != USE_RANGE)
        return use == USE_MARK ? OPSCOPE_BRIDGE_MARK : OPSCOPE_BRIDGE_COUNTER;
    if (cut_suffix(category, CATEGORY_FRAME_SUFFIX))
        return OPSCOPE_BRIDGE_FRAME;
    if (class & (CLASS_SYMBOLIC | CLASS_IMPERATIVE))
        return OPSCOPE_BRIDGE_OPERATOR;
    if (class & CLASS_LAYER)
        return OPSCOPE_BRIDGE_LAYER;
    if (strcmp(category, CATEGORY_PUSHED) == 0)
        return OPSCOPE_BRIDGE_PUSHED;
    return strcmp(category, CATEGORY_EVENT) == 0 ? OPSCOPE_BRIDGE_EVENT : OPSCOPE_BRIDGE_TASK;
}

/* A tool keeps its names under a lock that a child would find held. */
static void before_fork(void)
{
    struct producer *self = producer_self();
    if (!self->tools.is_calling && lock_acquire(&describing))
        fork_holder = self;
}

static void after_fork(void)
{
    struct producer *self = producer_self();
    if (atomic_compare_exchange_strong(&fork_holder, &self, NULL))
        lock_release(&describing);
}

/* The first name loads the tools. Handlers that are registered after theirs run before theirs. */
static void precede_tools(void)
{
    static bool is_done;
    if (is_done)
        return;
    is_done = true;
    pthread_atfork(before_fork, after_fork, after_fork);
    if (atexit(tools_close) != 0)
        warn("ranges that are open at exit may not be closed in time: out of memory");
}

/* A host's leak checker does not look in the shelves, and would fail its exit. */
static void *kept_in_sight(void *described)
{
    static void **all;
    static size_t count, capacity;
    if (described && ARRAY_RESERVE(all, capacity, count + 1))
        all[count++] = described;
    return described;
}

static void describe(struct tool_name *known, opscope_name name, enum tool_use use)
{
    struct name_key key = names_text(name);
    char *domain = strndup(key.category.data, key.category.size);
    char *text = strndup(key.name.data, key.name.size);
    if (domain && text) {
        enum opscope_bridge_kind kind = classify(name, use, domain);
        if (use == USE_RANGE)
            known->range_kind = kind;
        for (int tool = 0; tool < TOOLS; tool++)
            if (bridges[tool] && (use != USE_COUNTER || bridges[tool]->sample))
                known->described[use][tool] =
                    kept_in_sight(bridges[tool]->describe(kind, domain, text));
        precede_tools();
        known->is_described[use] = true;
    }
    free(domain);
    free(text);
}

struct tool_name *tool_name_describe(opscope_name name, enum tool_use use)
{
    struct tool_name *known = tool_name_of(name);
    if (known && !known->is_described[use] && lock_acquire(&describing)) {
        if (!known->is_described[use])
            describe(known, name, use);
        lock_release(&describing);
    }
    return known && known->is_described[use] ? known : NULL;
}
