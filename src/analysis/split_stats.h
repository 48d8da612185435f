/* The figures of each name's spans, split further: by the shapes of their inputs, or by thread. */
#pragma once

#include <stdbool.h>

#include "analysis/name_roles.h"
#include "analysis/stats_row.h"
#include "event/sink.h"

enum split { SPLIT_BY_SHAPE, SPLIT_BY_THREAD };

/* Past either, a new shape or thread goes into one called NAME_FOLDED. */
enum { SPLIT_MAX_ROWS = 50000, SPLIT_MAX_TEXT_BYTES = 16 << 20 };

/* What rows are split by. Strings that do not apply are "". */
struct split_key {
    const char *shapes;
    const char *dtypes;
    const char *host;
    const char *process_name;
    const char *thread_name;
    int64_t pid;
    int64_t tid;
};

struct split_group {
    struct split_key key; /* it owns the strings */
    int64_t span_count;
    int64_t self_ns;
};

struct split_row {
    struct stats_row *row;
    const struct split_group *group;
};

struct split_stats {
    struct sink sink;
    enum split split;
    struct name_roles roles;
    struct split_group **groups;
    size_t group_count;
    size_t group_capacity;
    struct hash_index group_index;
    struct split_row *rows;
    size_t row_count;
    size_t row_capacity;
    struct hash_index row_index;
    size_t text_bytes;
    int64_t folded_spans;
    bool has_shapes;
    bool out_of_memory;
};

void split_stats_init(struct split_stats *stats, enum split split);
void split_stats_free(struct split_stats *stats);
