/* A table that only grows, up to a limit. Entries last as long as the process, so they can be a
 * program's handles and outlive the library that asked for them. It has no lock to be left held by
 * a fork. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

enum { SYMBOL_MAX_BYTES = 512 };

/* The first member of an entry. Its key is `owner` and `text`, which is a copy and ends in a 0. */
struct symbol {
    const void *owner;
    const char *text;
    uint32_t size;
    uint32_t slot;
};

struct symbols {
    _Atomic(struct symbol *) *slots;
    size_t slot_count; /* a power of two, and twice the limit */
    size_t entry_bytes;
    void (*prepare)(void *entry); /* fills a new one, which is zeroed, before others see it */
    _Atomic uint64_t taken;
};

#define DEFINE_SYMBOLS(name, type, limit, prepare)             \
    static _Atomic(struct symbol *) name##_slots[2 * (limit)]; \
    static struct symbols name = {name##_slots, 2 * (size_t)(limit), sizeof(type), prepare, 0}

/* NULL if it is not there. */
void *symbols_find(const struct symbols *table, const void *owner, const void *text, size_t size);

/* Adds it if need be. NULL if the table is full, or there is no memory. */
void *symbols_get(struct symbols *table, const void *owner, const void *text, size_t size);

/* The entry with that `slot`, or NULL. */
void *symbols_at(const struct symbols *table, size_t slot);

/* How much of a UTF-8 string is whole characters within `limit` bytes. */
size_t text_size(const char *text, size_t limit);

static inline uint64_t hash_mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9E3779B97F4A7C15U;
    return hash ^ hash >> 32;
}
