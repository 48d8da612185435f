#include "map.h"

#include <stdlib.h>

static size_t home_of(const struct map *map, uint64_t key)
{
    return mix(0, key) & (map->capacity - 1);
}

/* The key's slot, or the vacant one that it would get. */
static struct map_slot *slot_of(const struct map *map, uint64_t key)
{
    size_t at = home_of(map, key);
    while (map->slots[at].key && map->slots[at].key != key)
        at = (at + 1) & (map->capacity - 1);
    return &map->slots[at];
}

uint64_t *map_find(const struct map *map, uint64_t key)
{
    struct map_slot *slot = map->count ? slot_of(map, key) : NULL;
    return slot && slot->key ? &slot->value : NULL;
}

static bool grow(struct map *map)
{
    struct map larger = {.capacity = map->capacity ? 2 * map->capacity : 8, .count = map->count};
    if (!(larger.slots = calloc(larger.capacity, sizeof *larger.slots)))
        return false;
    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].key)
            *slot_of(&larger, map->slots[i].key) = map->slots[i];
    free(map->slots);
    *map = larger;
    return true;
}

bool map_add(struct map *map, uint64_t key, uint64_t value)
{
    if (2 * map->count >= map->capacity && !grow(map))
        return false;
    *slot_of(map, key) = (struct map_slot){key, value};
    map->count++;
    return true;
}

uint64_t map_take(struct map *map, uint64_t key)
{
    struct map_slot *slot = map->count ? slot_of(map, key) : NULL;
    if (!slot || !slot->key)
        return 0;
    uint64_t value = slot->value;
    size_t mask = map->capacity - 1, hole = (size_t)(slot - map->slots);
    /* Each later key whose search would stop at the hole moves into it. */
    for (size_t at = (hole + 1) & mask; map->slots[at].key; at = (at + 1) & mask) {
        if (((at - home_of(map, map->slots[at].key)) & mask) >= ((at - hole) & mask)) {
            map->slots[hole] = map->slots[at];
            hole = at;
        }
    }
    map->slots[hole] = (struct map_slot){0};
    map->count--;
    return value;
}
