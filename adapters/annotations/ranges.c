#include "ranges.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "symbols.h"

enum { SHARDS = 16, BUCKETS = 1024, MAX_OPEN_A_SHARD = 4096 };

struct range {
    const void *owner;
    uint64_t id;
    opscope_span span;
    struct range *next; /* in its bucket */
    TAILQ_ENTRY(range) by_age;
};

/* Nothing is called with the lock held. All zero is empty and unlocked. */
static struct shard {
    pthread_mutex_t lock;
    size_t count;
    TAILQ_HEAD(, range) by_age;
    struct range *buckets[BUCKETS];
} shards[SHARDS];

static void forget_all(void)
{
    memset(shards, 0, sizeof shards);
}

static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_all);
}

static uint64_t hash_of(const void *owner, uint64_t id)
{
    return hash_mix(hash_mix(0, (uintptr_t)owner), id);
}

static struct shard *lock_shard(const void *owner, uint64_t id)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    struct shard *shard = &shards[hash_of(owner, id) / BUCKETS % SHARDS];
    pthread_mutex_lock(&shard->lock);
    return shard;
}

/* What points to the range, or else the end of its bucket. */
static struct range **link_to(struct shard *shard, const void *owner, uint64_t id)
{
    struct range **link = &shard->buckets[hash_of(owner, id) % BUCKETS];
    while (*link && ((*link)->owner != owner || (*link)->id != id))
        link = &(*link)->next;
    return link;
}

static struct range *take_out(struct shard *shard, const void *owner, uint64_t id)
{
    struct range **link = link_to(shard, owner, id), *range = *link;
    if (range) {
        *link = range->next;
        TAILQ_REMOVE(&shard->by_age, range, by_age);
        shard->count--;
    }
    return range;
}

bool range_open(const void *owner, uint64_t id, opscope_span span)
{
    struct range *range = malloc(sizeof *range), *unwanted = range;
    if (!range)
        return false;
    *range = (struct range){.owner = owner, .id = id, .span = span};
    struct shard *shard = lock_shard(owner, id);
    struct range **link = link_to(shard, owner, id);
    bool is_new = !*link;
    if (is_new) {
        *link = range;
        if (!shard->count++)
            TAILQ_INIT(&shard->by_age);
        TAILQ_INSERT_TAIL(&shard->by_age, range, by_age);
        const struct range *oldest = TAILQ_FIRST(&shard->by_age);
        unwanted =
            shard->count > MAX_OPEN_A_SHARD ? take_out(shard, oldest->owner, oldest->id) : NULL;
    }
    pthread_mutex_unlock(&shard->lock);
    free(unwanted);
    return is_new;
}

bool range_find(const void *owner, uint64_t id, opscope_span *span)
{
    struct shard *shard = lock_shard(owner, id);
    const struct range *range = *link_to(shard, owner, id);
    *span = range ? range->span : (opscope_span){0};
    pthread_mutex_unlock(&shard->lock);
    return range != NULL;
}

bool range_close(const void *owner, uint64_t id, opscope_span *span)
{
    struct shard *shard = lock_shard(owner, id);
    struct range *range = take_out(shard, owner, id);
    pthread_mutex_unlock(&shard->lock);
    bool was_open = range != NULL;
    *span = was_open ? range->span : (opscope_span){0};
    free(range);
    return was_open;
}
