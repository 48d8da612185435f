/* One stream's spans and samples, held until it ends. Only then is it known which spans finished,
 * which of them nest, and what their threads and their process are called. */
#pragma once

#include "analysis/name_roles.h"
#include "base/spool.h"
#include "event/span_stacks.h"

#define NO_ROW UINT32_MAX

enum row_state { ROW_UNFINISHED, ROW_NESTED, ROW_DETACHED };

/* Names are the stream's, or NO_NAME. */
struct span_row {
    int64_t start_ns;
    int64_t duration_ns;
    int64_t self_ns;
    uint64_t args_place; /* of their JSON in the spool, or 0 */
    uint32_t name;
    uint32_t layer;       /* the name of the innermost layer that was open, which may be its own */
    uint32_t inputs;      /* in `inputs`, or NO_NAME */
    uint32_t thread;      /* in `threads` */
    uint32_t parent;      /* a row, or NO_ROW. Until the rows are settled, the latest open span */
    uint32_t rows_at_end; /* how many had begun when it ended */
    uint32_t number;      /* among the finished spans. This and the depth are set by settling */
    int32_t depth;
    enum row_state state;
};

struct sample_row {
    int64_t time_ns;
    double value;
    uint32_t name;
    uint32_t thread;
};

struct row_thread {
    uint64_t track_uid;
    int64_t tid;
    char *name; /* may be NULL */
};

/* Set up with column_rows_init(). */
struct column_rows {
    struct buffer spans; /* struct span_row, as they began. Not an array: that zeroes its room */
    struct buffer samples;
    struct spool args;
    struct name_table inputs; /* shapes as the name, and dtypes as the category */

    struct row_thread *threads;
    size_t thread_count;
    size_t thread_capacity;
    uint32_t *thread_of_slot;
    size_t slot_capacity;

    struct span_stacks open_spans;
    struct span_stacks open_layers;
    struct name_roles roles;
    struct buffer json;
    bool out_of_memory;
};

void column_rows_init(struct column_rows *rows);
void column_rows_free(struct column_rows *rows);

void column_rows_add(struct column_rows *rows, const struct stream *stream,
                     const struct track *track, const struct event *events, size_t count);

/* Gives each finished span its number, depth and parent. A span's children are those that its self
 * time leaves out, so one that does not nest has neither parent nor children. */
void column_rows_settle(struct column_rows *rows);

static inline struct span_row *span_row_at(const struct column_rows *rows, size_t index)
{
    return (struct span_row *)(void *)rows->spans.data + index;
}

static inline size_t span_row_count(const struct column_rows *rows)
{
    return rows->spans.size / sizeof(struct span_row);
}
