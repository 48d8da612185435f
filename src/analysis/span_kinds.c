#include "analysis/span_kinds.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/text.h"

enum span_kind span_kind_of_name(const struct name *name)
{
    static const struct {
        const char *category;
        enum span_kind kind;
    } known[] = {
        {CATEGORY_API, KIND_RUNTIME},
        {"cuda_runtime", KIND_RUNTIME},
        {"cuda_driver", KIND_RUNTIME},
        {"Runtime", KIND_RUNTIME},
        {"kernel", KIND_DEVICE},
        {"Kernel", KIND_DEVICE},
        {"gpu_memcpy", KIND_DEVICE_COPY},
        {"gpu_memset", KIND_DEVICE_COPY},
        {"Memcpy", KIND_DEVICE_COPY},
        {"Memset", KIND_DEVICE_COPY},
        {"user_annotation", KIND_ANNOTATION},
        {"gpu_user_annotation", KIND_DEVICE_NOTE},
        {"cuda_sync", KIND_DEVICE_NOTE},
        {"Trace", KIND_SUMMARY},
    };
    enum name_role role = name_role(name);
    if (role == ROLE_OPERATOR)
        return KIND_OPERATOR;
    if (role_is_layer(role))
        return KIND_LAYER;
    if (role == ROLE_FRAME || role == ROLE_OPTIMIZER_STEP)
        return KIND_STEP;
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (strcmp(name->category, known[i].category) == 0)
            return known[i].kind;
    /* clang -ftime-trace ends with a sum for each name, on a thread that it makes up. */
    bool is_sum = !*name->category && text_has_prefix(name->name, "Total ");
    return is_sum ? KIND_SUMMARY : KIND_OTHER;
}

enum span_kind span_kind_of(const struct stats_row *row)
{
    return span_kind_of_name(&(struct name){.category = row->category, .name = row->name});
}

struct span_name span_name_of(struct span_names *known, const struct name_table *names,
                              uint32_t name)
{
    if (known->names_uid != names->uid) {
        free(known->items);
        known->items = NULL;
        known->capacity = 0;
        known->names_uid = names->uid;
    }
    if (name >= names->count)
        return (struct span_name){0};
    if (!ARRAY_RESERVE(known->items, known->capacity, (size_t)name + 1)) {
        known->stats->out_of_memory = true;
        return (struct span_name){0};
    }
    struct span_name *item = &known->items[name];
    if (!item->row) {
        item->row =
            stats_row_for(known->stats, names->names[name].category, names->names[name].name);
        item->kind = item->row ? span_kind_of(item->row) : KIND_OTHER;
    }
    return *item;
}

void span_names_free(struct span_names *known)
{
    free(known->items);
}
