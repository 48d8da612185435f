#include "analysis/column_table.h"

#include <errno.h>
#include <stdlib.h>

#include "base/file.h"

enum {
    ALIGNMENT = 64, /* as Arrow recommends */
    BATCH_ROWS = 1 << 17,
    BATCH_TEXT_BYTES = 64 * MIB, /* so a consumer can make do with 32-bit offsets */
};

uint64_t column_file_append(struct column_file *file, const void *bytes, size_t size)
{
    uint64_t place = MAX(file->size, sizeof(opscope_column_file));
    place += -place % ALIGNMENT;
    file->size = place + size;
    if (size && !file->failure && !file_write_at(file->fd, place, bytes, size))
        file->failure = errno;
    return place;
}

/* Leaves the buffer empty. */
static uint64_t write_buffer(struct column_file *file, struct buffer *buffer)
{
    if (buffer->failed)
        file->failure = ENOMEM;
    uint64_t place = column_file_append(file, buffer->data, buffer->size);
    buffer_clear(buffer);
    return place;
}

bool column_table_init(struct column_table *table, struct column_file *file,
                       const struct column_kind *kinds, size_t count)
{
    *table = (struct column_table){file, kinds, .columns = calloc(count, sizeof *table->columns)};
    bool ok = table->columns != NULL;
    while (ok && table->column_count < count) {
        struct column *column = &table->columns[table->column_count++];
        name_table_init(&column->words);
        column->nulls = calloc(BATCH_ROWS / CHAR_BIT, 1);
        ok = column->nulls != NULL;
    }
    return ok;
}

void column_table_free(struct column_table *table)
{
    for (size_t i = 0; i < table->column_count; i++) {
        struct column *column = &table->columns[i];
        buffer_free(&column->values);
        buffer_free(&column->text);
        free(column->nulls);
        name_table_free(&column->words);
    }
    free(table->columns);
    buffer_free(&table->arrays);
}

/* ---- Values ---- */

uint32_t column_intern(struct column_table *table, size_t column, const char *word)
{
    uint32_t number =
        name_table_intern(&table->columns[column].words,
                          (struct name_key){text_of(""), text_of(word), text_of(""), false});
    if (number > INT32_MAX)
        table->file->failure = ENOMEM;
    return number;
}

static void put_offset(struct column *column)
{
    int64_t offset = (int64_t)column->text.size;
    buffer_append(&column->values, &offset, sizeof offset);
}

static void put_text(struct column *column, struct text text)
{
    put_offset(column);
    buffer_append(&column->text, text.data, text.size);
}

void column_put_text(struct column_table *table, size_t column, struct text text)
{
    put_text(&table->columns[column], text);
    table->batch_text_bytes += text.size;
}

void column_put_null(struct column_table *table, size_t column)
{
    enum column_type type = table->kinds[column].type;
    struct column *values = &table->columns[column];
    values->nulls[table->batch_rows / CHAR_BIT] |= 1 << table->batch_rows % CHAR_BIT;
    values->null_count++;
    if (type == COLUMN_TEXT)
        put_offset(values);
    else if (type == COLUMN_INT32 || type == COLUMN_WORD)
        column_put_int32(table, column, 0);
    else
        column_put_int64(table, column, 0);
}

/* ---- Batches ---- */

static uint64_t write_validity(struct column_file *file, struct column *column, size_t rows)
{
    size_t size = (rows + CHAR_BIT - 1) / CHAR_BIT;
    for (size_t i = 0; i < size; i++)
        column->nulls[i] ^= UINT8_MAX;
    uint64_t place = column_file_append(file, column->nulls, size);
    memset(column->nulls, 0, size);
    column->null_count = 0;
    return place;
}

/* Leaves the column without values. */
static opscope_column_array write_array(struct column_file *file, struct column *column,
                                        size_t rows, bool is_text)
{
    opscope_column_array array = {(int64_t)rows, column->null_count, is_text ? 3 : 2, {0}};
    if (column->null_count)
        array.buffer_places[0] = write_validity(file, column, rows);
    if (is_text) {
        put_offset(column);
        array.buffer_places[2] = write_buffer(file, &column->text);
    }
    array.buffer_places[1] = write_buffer(file, &column->values);
    return array;
}

static void write_batch(struct column_table *table)
{
    for (size_t i = 0; i < table->column_count; i++) {
        opscope_column_array array = write_array(table->file, &table->columns[i], table->batch_rows,
                                                 table->kinds[i].type == COLUMN_TEXT);
        buffer_append(&table->arrays, &array, sizeof array);
    }
    table->batch_count++;
    table->batch_rows = table->batch_text_bytes = 0;
}

void column_table_end_row(struct column_table *table)
{
    table->row_count++;
    if (++table->batch_rows == BATCH_ROWS || table->batch_text_bytes >= BATCH_TEXT_BYTES)
        write_batch(table);
}

static void describe(struct column_table *table, size_t index, struct buffer *out)
{
    static const char formats[] = {[COLUMN_INT32] = 'i',
                                   [COLUMN_INT64] = 'l',
                                   [COLUMN_DOUBLE] = 'g',
                                   [COLUMN_WORD] = 'i',
                                   [COLUMN_TEXT] = 'U'};
    const struct column_kind *kind = &table->kinds[index];
    struct column *column = &table->columns[index];
    opscope_column described;
    memset(&described, 0, sizeof described); /* its padding goes into the file too */
    text_copy(described.name, sizeof described.name, text_of(kind->name));
    described.format[0] = formats[kind->type];
    described.is_nullable = kind->is_nullable;
    if (kind->type == COLUMN_WORD) {
        for (size_t i = 0; i < column->words.count; i++)
            put_text(column, text_of(column->words.names[i].name));
        described.dictionary = write_array(table->file, column, column->words.count, true);
    }
    buffer_append(out, &described, sizeof described);
}

opscope_column_table column_table_finish(struct column_table *table)
{
    if (table->batch_rows)
        write_batch(table);
    struct buffer columns = {0};
    for (size_t i = 0; i < table->column_count; i++)
        describe(table, i, &columns);
    opscope_column_table written = {.row_count = table->row_count,
                                    .column_count = (int64_t)table->column_count,
                                    .batch_count = table->batch_count};
    written.arrays_place = write_buffer(table->file, &table->arrays);
    written.columns_place = write_buffer(table->file, &columns);
    buffer_free(&columns);
    return written;
}
