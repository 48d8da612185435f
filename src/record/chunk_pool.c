#include "record/chunk_pool.h"

#include "base/os.h"

enum {
    WAKE_AT_SHARE = 4, /* of the large chunks: the rest is for while the drain works */

    /* Small chunks mean new threads, which may be short-lived and many. */
    SMALL_CHUNK_WEIGHT = 4,
};

static struct chunk *chunk_at(struct journal *journal, enum chunk_size size, uint32_t index)
{
    return (struct chunk *)(void *)journal_at(journal, journal_chunk_offset(journal, size, index));
}

/* Lowest first, so that a quiet process keeps using the same few pages. */
static struct chunk *take_free(struct journal *journal, enum chunk_size size)
{
    struct chunk_pool *pool = &journal->header->pools[size];
    uint32_t claimed = atomic_load_explicit(&pool->claimed, memory_order_relaxed);
    for (uint32_t word = 0; word * 64 < claimed; word++) {
        uint64_t bits = atomic_load_explicit(&pool->free[word], memory_order_relaxed);
        while (bits)
            if (atomic_compare_exchange_weak(&pool->free[word], &bits, bits & (bits - 1)))
                return chunk_at(journal, size, word * 64 + (uint32_t)__builtin_ctzll(bits));
    }
    return NULL;
}

static struct chunk *take_fresh(struct journal *journal, enum chunk_size size)
{
    struct chunk_pool *pool = &journal->header->pools[size];
    uint32_t index = atomic_load(&pool->claimed);
    /* Each holder needs one more to move on to. Beyond that, waiting for the drain will do. */
    if (size == CHUNK_LARGE && index >= 2 * (uint32_t)journal->header->large_chunk_holders + 2 &&
        index < journal->chunk_capacity[size] && !journal_may_grow(journal))
        return NULL;
    do {
        if (index >= journal->chunk_capacity[size])
            return NULL;
    } while (!atomic_compare_exchange_weak(&pool->claimed, &index, index + 1));
    if (!journal_reserve(journal, journal_chunk_offset(journal, size, index),
                         journal->chunk_bytes[size]))
        return NULL;
    atomic_fetch_or(&pool->ready[index / 64], (uint64_t)1 << index % 64);
    return chunk_at(journal, size, index);
}

static uint32_t backlog_limit(const struct journal *journal)
{
    return journal->chunk_capacity[CHUNK_LARGE] * (LARGE_CHUNK_BYTES / WAKE_AT_SHARE);
}

bool chunk_pool_needs_draining(const struct journal *journal)
{
    return journal->header->backlog_bytes >= backlog_limit(journal);
}

void chunk_pool_demand_draining(struct journal *journal)
{
    if (atomic_exchange(&journal->header->backlog_bytes, backlog_limit(journal)) <
        backlog_limit(journal))
        futex_signal(&journal->header->wake_drain);
}

struct chunk *chunk_pool_take(struct journal *journal, enum chunk_size size)
{
    struct chunk *chunk = take_free(journal, size);
    if (!chunk)
        chunk = take_fresh(journal, size);
    if (!chunk)
        return NULL;
    uint32_t weight = journal->chunk_bytes[size] * (size == CHUNK_SMALL ? SMALL_CHUNK_WEIGHT : 1);
    uint32_t due = backlog_limit(journal);
    uint32_t before = atomic_fetch_add(&journal->header->backlog_bytes, weight);
    if (before < due && before + weight >= due)
        futex_signal(&journal->header->wake_drain);
    return chunk;
}

enum chunk_size chunk_size_of(const struct journal *journal, const struct chunk *chunk)
{
    return (const char *)chunk < journal_at(journal, JOURNAL_LARGE_CHUNKS_AT) ? CHUNK_SMALL
                                                                              : CHUNK_LARGE;
}

void chunk_pool_give_back(struct journal *journal, struct chunk *chunk)
{
    enum chunk_size size = chunk_size_of(journal, chunk);
    size_t index =
        (size_t)((char *)chunk - (char *)chunk_at(journal, size, 0)) / journal->chunk_bytes[size];
    atomic_store_explicit(&chunk->state, CHUNK_FREE, memory_order_relaxed);
    atomic_fetch_or(&journal->header->pools[size].free[index / 64], (uint64_t)1 << index % 64);
}
