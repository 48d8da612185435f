/* A quick hash for tables, and an index from hashes to positions in the caller's own array. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/text.h"

static inline uint64_t hash_mix(uint64_t hash, uint64_t word)
{
    __uint128_t product = (__uint128_t)(hash ^ word ^ 0x2d358dccaa6c78a5) * 0x9e3779b97f4a7c15;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline uint64_t hash_text(uint64_t hash, struct text text)
{
    uint64_t word = 0;
    if (text.size < sizeof word) {
        for (size_t i = 0; i < text.size; i++)
            word = word << 8 | (uint8_t)text.data[i];
    } else {
        for (size_t i = 0; i + sizeof word < text.size; i += sizeof word) {
            memcpy(&word, text.data + i, sizeof word);
            hash = hash_mix(hash, word);
        }
        memcpy(&word, text.data + text.size - sizeof word, sizeof word);
    }
    return hash_mix(hash + text.size, word);
}

/* All zero is empty. Entries are never removed. */
struct hash_index {
    struct hash_slot {
        uint32_t hash;
        uint32_t position_plus_one;
    } * slots;
    size_t capacity;
    size_t count;
};

struct hash_search {
    uint32_t hash;
    uint32_t step;
};

bool hash_index_add(struct hash_index *index, uint64_t hash, uint32_t position);
void hash_index_free(struct hash_index *index);

static inline struct hash_search hash_search_for(uint64_t hash)
{
    return (struct hash_search){.hash = (uint32_t)hash};
}

/* Gives each position that was added with this hash. The caller compares the keys. */
static inline bool hash_index_next(const struct hash_index *index, struct hash_search *search,
                                   uint32_t *position)
{
    while (index->capacity) {
        struct hash_slot slot =
            index->slots[(search->hash + search->step++) & (index->capacity - 1)];
        if (!slot.position_plus_one)
            break;
        if (slot.hash == search->hash) {
            *position = slot.position_plus_one - 1;
            return true;
        }
    }
    return false;
}
