/* The names that events refer to by number. Whatever bytes go in, valid UTF-8 comes out. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/hash.h"
#include "base/text.h"

#define NO_NAME UINT32_MAX

struct name_key {
    struct text category;
    struct text name;
    struct text device; /* empty except for operators */
    bool symbolic;
};

/* Two names may share a category and a text: a table has one row for both. */
struct name {
    const char *category;
    const char *name;
    const char *device;
    bool symbolic;
};

static inline struct name_key name_key_of(const struct name *name)
{
    return (struct name_key){text_of(name->category), text_of(name->name), text_of(name->device),
                             name->symbolic};
}

struct name_table {
    uint64_t uid; /* unique in this process, so that a sink can cache by name number */
    struct name *names;
    size_t count;
    size_t capacity;
    struct hash_index index;
};

void name_table_init(struct name_table *table);
void name_table_free(struct name_table *table);

/* NO_NAME if it is not there as given. */
uint32_t name_table_find(const struct name_table *table, struct name_key key);

/* Both return NO_NAME if there is no memory. */
uint32_t name_table_intern(struct name_table *table, struct name_key key);

/* Always takes the next number, for a source that has numbered its names itself. */
uint32_t name_table_append(struct name_table *table, struct name_key key);
