#include "record/host/handles.h"

#include <stdlib.h>

#include "record/host/allocations.h"
#include "record/host/last_error.h"
#include "record/host/session.h"

enum { SHELF_OBJECTS = 1024, SHELVES = 16384 };

_Static_assert(sizeof(void *) == sizeof(uint64_t), "a handle holds two 32-bit numbers");

static _Atomic(struct object *) shelves[SHELVES];
static _Atomic uint32_t places_used;

/* The first free place plus one, below a count of changes that keeps a stale swap from winning. */
static _Atomic uint64_t free_list;

const char *object_kind_name(enum object_kind kind)
{
    static const char *const names[] = {"",      "domain",  "task",        "frame",
                                        "event", "counter", "timed object"};
    return names[kind];
}

static struct object *object_at(uint32_t place)
{
    struct object *shelf = place / SHELF_OBJECTS < SHELVES ? shelves[place / SHELF_OBJECTS] : NULL;
    return shelf ? &shelf[place % SHELF_OBJECTS] : NULL;
}

static uint64_t changed_list(uint64_t list, uint32_t first_plus_one)
{
    return ((list >> 32) + 1) << 32 | first_plus_one;
}

static struct object *take_place(uint32_t *place)
{
    for (uint64_t list = free_list; (uint32_t)list;) {
        struct object *object = object_at(*place = (uint32_t)list - 1);
        if (atomic_compare_exchange_weak(&free_list, &list, changed_list(list, object->next_free)))
            return object;
    }
    if (places_used >= SHELVES * SHELF_OBJECTS ||
        (*place = places_used++) >= SHELVES * SHELF_OBJECTS)
        return NULL;
    if (!object_at(*place)) {
        struct object *none = NULL, *shelf = calloc(SHELF_OBJECTS, sizeof *shelf);
        if (!atomic_compare_exchange_strong(&shelves[*place / SHELF_OBJECTS], &none, shelf))
            free(shelf);
    }
    return object_at(*place);
}

void *handle_create(enum object_kind kind, opscope_name name, const char *text)
{
    uint32_t place;
    session_init(); /* for the fork handlers that the locks rely on */
    bool were_own = allocations_set_own(true);
    char *copy = strdup(text);
    allocations_set_own(were_own);
    struct object *object = copy ? take_place(&place) : NULL;
    if (!object || !lock_acquire(&object->lock)) {
        free(copy);
        fail("out of memory");
        return NULL;
    }
    object->state = (struct object_state){.kind = kind, .name = name, .text = copy};
    object->tenant += object->tenant == UINT32_MAX ? 2 : 1; /* never 0, so never NULL */
    uintptr_t handle = (uintptr_t)object->tenant << 32 | place;
    object_unlock(object);
    return (void *)handle; // NOLINT(performance-no-int-to-ptr)
}

struct object *handle_lock(void *handle, enum object_kind kind)
{
    const char *wanted = object_kind_name(kind);
    struct object *object = handle ? object_at((uint32_t)(uintptr_t)handle) : NULL;
    if (!object) {
        fail(handle ? "this is not a %s's handle" : "the %s's handle is null", wanted);
        return NULL;
    }
    enum lock_result result = lock_acquire(&object->lock);
    if (!result) {
        fail("another thread's call on this %s has not returned", wanted);
        return NULL;
    }
    struct object_state *state = &object->state;
    if (result == LOCK_INHERITED) { /* the list may have been in the middle of growing */
        state->starts = NULL;
        state->start_count = state->start_capacity = 0;
    }
    if (object->tenant != (uintptr_t)handle >> 32 || state->kind == OBJECT_FREE)
        fail("the %s was destroyed, or this is not its handle", wanted);
    else if (kind == OBJECT_ANY_TIMED ? state->kind < OBJECT_TASK || state->kind > OBJECT_EVENT
                                      : state->kind != kind)
        fail("this is the handle of the %s '%.200s', not of a %s", object_kind_name(state->kind),
             state->text, wanted);
    else
        return object;
    object_unlock(object);
    return NULL;
}

int handle_destroy(void *handle, enum object_kind kind)
{
    struct object *object = handle_lock(handle, kind);
    if (!object)
        return -1;
    struct object_state state = object->state;
    object->state = (struct object_state){0};
    object_unlock(object);
    free(state.text);
    free(state.starts);
    uint64_t list = free_list;
    do
        object->next_free = (uint32_t)list;
    while (!atomic_compare_exchange_weak(&free_list, &list,
                                         changed_list(list, (uint32_t)(uintptr_t)handle + 1)));
    return 0;
}
