#include "threads.h"

#include <opscope/opscope.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SLOTS = 1024 };

struct offer {
    uint32_t id;
    char name[];
};

/* By id. Whoever exchanges one out owns it. A later offer displaces one that was never taken. */
static _Atomic(struct offer *) offers[SLOTS];
static _Atomic unsigned offers_made;
static _Thread_local unsigned offers_seen;

static uint32_t own_id(void)
{
    return (uint32_t)syscall(SYS_gettid);
}

/* Many programs pass pthread_self(), as NVTX's older manuals did. */
void thread_name(uint32_t id, const char *name)
{
    if (!name || !name[0])
        return;
    if (id == own_id() || id == (uint32_t)pthread_self()) {
        thread_take_name(); /* or an earlier offer would replace this */
        opscope_set_thread_name(name);
        return;
    }
    size_t bytes = strlen(name) + 1;
    struct offer *offer = malloc(sizeof *offer + bytes);
    if (!offer)
        return;
    offer->id = id;
    memcpy(offer->name, name, bytes);
    free(atomic_exchange(&offers[id % SLOTS], offer));
    offers_made++;
}

void thread_take_name(void)
{
    unsigned made = atomic_load_explicit(&offers_made, memory_order_acquire);
    if (made == offers_seen)
        return;
    offers_seen = made;
    uint32_t id = own_id();
    struct offer *offer = atomic_exchange(&offers[id % SLOTS], NULL), *none = NULL;
    if (offer && offer->id == id) {
        opscope_set_thread_name(offer->name);
    } else if (offer && atomic_compare_exchange_strong(&offers[id % SLOTS], &none, offer)) {
        offers_seen = ++offers_made; /* its thread may have looked meanwhile */
        return;
    }
    free(offer);
}
