#include "event/name_table.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/array.h"

void name_table_init(struct name_table *table)
{
    static _Atomic uint64_t tables_made;
    *table = (struct name_table){.uid = ++tables_made};
}

void name_table_free(struct name_table *table)
{
    for (size_t i = 0; i < table->count; i++)
        free((char *)table->names[i].category);
    free(table->names);
    hash_index_free(&table->index);
    *table = (struct name_table){0};
}

/* The three strings share one allocation, which starts at `category`. */
static bool make_name(struct name_key key, struct name *name)
{
    struct buffer strings = {0};
    buffer_put_utf8(&strings, key.category);
    buffer_put_char(&strings, '\0');
    size_t name_at = strings.size;
    buffer_put_utf8(&strings, key.name);
    buffer_put_char(&strings, '\0');
    size_t device_at = strings.size;
    buffer_put_utf8(&strings, key.device);
    char *joined = buffer_take(&strings);
    if (joined)
        *name = (struct name){joined, joined + name_at, joined + device_at, key.symbolic};
    return joined != NULL;
}

uint32_t name_table_append(struct name_table *table, struct name_key key)
{
    if (!ARRAY_RESERVE(table->names, table->capacity, table->count + 1) ||
        !make_name(key, &table->names[table->count]))
        return NO_NAME;
    return (uint32_t)table->count++;
}

static uint64_t hash_key(struct name_key key)
{
    return hash_text(hash_text(hash_text(key.symbolic, key.category), key.name), key.device);
}

uint32_t name_table_find(const struct name_table *table, struct name_key key)
{
    struct hash_search search = hash_search_for(hash_key(key));
    for (uint32_t id; hash_index_next(&table->index, &search, &id);) {
        struct name_key held = name_key_of(&table->names[id]);
        if (text_equal(held.name, key.name) && text_equal(held.category, key.category) &&
            text_equal(held.device, key.device) && held.symbolic == key.symbolic)
            return id;
    }
    return NO_NAME;
}

uint32_t name_table_intern(struct name_table *table, struct name_key key)
{
    uint32_t id = name_table_find(table, key);
    if (id != NO_NAME)
        return id;
    id = name_table_append(table, key);
    if (id == NO_NAME)
        return id;

    /* Bytes that needed repair are held in their repaired form, which may be here already. */
    struct name_key repaired = name_key_of(&table->names[id]);
    uint32_t earlier = name_table_find(table, repaired);
    if (earlier == NO_NAME && hash_index_add(&table->index, hash_key(repaired), id))
        return id;
    free((char *)table->names[--table->count].category);
    return earlier;
}
