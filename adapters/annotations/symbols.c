#include "symbols.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static size_t hash_key(const void *owner, const char *text, size_t size)
{
    uint64_t hash = hash_mix(size, (uintptr_t)owner), word;
    for (; size >= sizeof word; text += sizeof word, size -= sizeof word) {
        memcpy(&word, text, sizeof word);
        hash = hash_mix(hash, word);
    }
    for (word = 0; size; size--)
        word = word << 8 | (unsigned char)*text++;
    return hash_mix(hash_mix(hash, word), 0);
}

/* Goes on from `*slot` to the entry with this key, or else to the free slot where it would be. */
static struct symbol *probe(const struct symbols *table, size_t *slot, const void *owner,
                            const char *text, size_t size)
{
    for (;; ++*slot) {
        *slot &= table->slot_count - 1;
        struct symbol *symbol = atomic_load_explicit(&table->slots[*slot], memory_order_acquire);
        if (!symbol || (symbol->owner == owner && symbol->size == size &&
                        memcmp(symbol->text, text, size) == 0))
            return symbol;
    }
}

void *symbols_find(const struct symbols *table, const void *owner, const void *text, size_t size)
{
    size_t slot = hash_key(owner, text, size);
    return probe(table, &slot, owner, text, size);
}

void *symbols_get(struct symbols *table, const void *owner, const void *text, size_t size)
{
    size_t slot = hash_key(owner, text, size);
    struct symbol *found = probe(table, &slot, owner, text, size);
    if (found || table->taken++ >= table->slot_count / 2)
        return found;

    struct symbol *made = calloc(1, table->entry_bytes + size + 1);
    if (!made)
        return NULL;
    const char *copy = memcpy((char *)made + table->entry_bytes, text, size);
    *made = (struct symbol){owner, copy, (uint32_t)size, 0};
    if (table->prepare)
        table->prepare(made);
    do {
        made->slot = (uint32_t)slot;
        if (atomic_compare_exchange_strong(&table->slots[slot], &found, made))
            return made;
    } while (!(found = probe(table, &slot, owner, text, size)));
    table->taken--; /* another thread added the same */
    free(made);
    return found;
}

void *symbols_at(const struct symbols *table, size_t slot)
{
    return slot < table->slot_count ? table->slots[slot] : NULL;
}

size_t text_size(const char *text, size_t limit)
{
    size_t size = strnlen(text, limit);
    while (size && (text[size] & 0xC0) == 0x80)
        size--;
    return size;
}
