/* A hash table from words to words. No key is 0. All zero is empty, and the caller locks. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct map {
    struct map_slot {
        uint64_t key;
        uint64_t value;
    } * slots;
    size_t capacity;
    size_t count;
};

static inline uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15 + 1;
    hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93;
    return hash ^ hash >> 32;
}

/* Where the key's value is, until the next change, or NULL. */
uint64_t *map_find(const struct map *map, uint64_t key);

/* The key must be new. False if there is no memory. */
bool map_add(struct map *map, uint64_t key, uint64_t value);

/* Removes the key, and returns its value or 0. */
uint64_t map_take(struct map *map, uint64_t key);
