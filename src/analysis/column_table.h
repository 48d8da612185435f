/* A table that is filled row by row, and goes into a file in batches of Arrow columns, as
 * opscope/columns.h lays them out. Memory grows with its dictionaries, never with its rows. */
#pragma once

#include "event/name_table.h"
#include "opscope/columns.h"

/* Set `fd`, and zero the rest. */
struct column_file {
    int fd;
    uint64_t size;
    int failure; /* an errno value. After one, nothing is written */
};

/* Returns its place. The start of the file is left free, for an opscope_column_file. */
uint64_t column_file_append(struct column_file *file, const void *bytes, size_t size);

enum column_type { COLUMN_INT32, COLUMN_INT64, COLUMN_DOUBLE, COLUMN_WORD, COLUMN_TEXT };

struct column_kind {
    const char *name;
    enum column_type type; /* a word is a string that is kept once, in the column's dictionary */
    bool is_nullable;
};

struct column {
    struct buffer values; /* for text, where each starts */
    struct buffer text;
    uint8_t *nulls; /* a bit for each row of the batch that has no value */
    int64_t null_count;
    struct name_table words;
};

struct column_table {
    struct column_file *file;
    const struct column_kind *kinds;
    struct column *columns;
    size_t column_count;
    size_t batch_rows;
    size_t batch_text_bytes;
    int64_t row_count;
    int64_t batch_count;
    struct buffer arrays; /* of the batches that are written */
};

/* False if there is no memory. It must be freed even so. */
bool column_table_init(struct column_table *table, struct column_file *file,
                       const struct column_kind *kinds, size_t count);
void column_table_free(struct column_table *table);

/* Call it once every column has been given one more value. */
void column_table_end_row(struct column_table *table);

/* Writes all that is left, and says where the table is. */
opscope_column_table column_table_finish(struct column_table *table);

/* The number of a string in a column's dictionary, for column_put_word(). */
uint32_t column_intern(struct column_table *table, size_t column, const char *word);

void column_put_text(struct column_table *table, size_t column, struct text text);

static inline void column_put_int32(struct column_table *table, size_t column, int32_t value)
{
    buffer_append(&table->columns[column].values, &value, sizeof value);
}

static inline void column_put_int64(struct column_table *table, size_t column, int64_t value)
{
    buffer_append(&table->columns[column].values, &value, sizeof value);
}

static inline void column_put_double(struct column_table *table, size_t column, double value)
{
    buffer_append(&table->columns[column].values, &value, sizeof value);
}

void column_put_null(struct column_table *table, size_t column);

/* NO_NAME is null. */
static inline void column_put_word(struct column_table *table, size_t column, uint32_t word)
{
    if (word == NO_NAME)
        column_put_null(table, column);
    else
        column_put_int32(table, column, (int32_t)word);
}
