/* The file in which opscope.read() gets a trace from its helper program. Not a frozen interface:
 * both ends are of one build, and the file has no name and does not outlive its reader.
 *
 * A place is a count of bytes from the start of the file, and 0 is none. Buffers are as Arrow's
 * columnar format has them, so that they are used where they lie. */
#ifndef OPSCOPE_COLUMNS_H
#define OPSCOPE_COLUMNS_H

#include "opscope.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { OPSCOPE_TABLE_SPANS, OPSCOPE_TABLE_COUNTERS, OPSCOPE_TABLES };

typedef struct {
    int64_t length;
    int64_t null_count;
    int64_t buffer_count;
    uint64_t buffer_places[3];
} opscope_column_array;

typedef struct {
    char name[16];
    char format[4]; /* Arrow's; with a dictionary, that of its indices */
    bool is_nullable;
    opscope_column_array dictionary; /* large strings, for all batches. Without buffers if none */
} opscope_column;

typedef struct {
    int64_t row_count;
    int64_t column_count;
    int64_t batch_count;
    uint64_t columns_place;
    uint64_t arrays_place; /* one for each column, batch after batch */
} opscope_column_table;

/* The start of the file. */
typedef struct {
    opscope_column_table tables[OPSCOPE_TABLES];
    uint64_t stats_place;
    uint64_t stats_size;
} opscope_column_file;

/* The statistics of such a file, which is in memory, or NULL. It does not touch the recorder. */
OPSCOPE_API opscope_stats *opscope_adapter_column_stats(const opscope_column_file *file);

#ifdef __cplusplus
}
#endif
#endif
