#include "analysis/columns.h"

#include <errno.h>
#include <stdlib.h>

#include "analysis/column_rows.h"
#include "analysis/column_table.h"
#include "analysis/stats_snapshot.h"
#include "analysis/steps.h"
#include "base/array.h"
#include "base/file.h"
#include "base/temporary_file.h"

/* Both tables end with these. */
enum { PLACE_STEP, PLACE_HOST, PLACE_RANK, PLACE_PID, PLACE_PROCESS, PLACE_TID, PLACE_THREAD };
#define PLACE_KINDS                                                                          \
    {"step", COLUMN_INT64, true}, {"host", COLUMN_WORD, true}, {"rank", COLUMN_INT32, true}, \
        {"pid", COLUMN_INT64, false}, {"process", COLUMN_WORD, true},                        \
        {"tid", COLUMN_INT64, false}, {"thread", COLUMN_WORD, true},

/* And both start with these. */
enum { NAME, CATEGORY };

enum {
    SPAN_START = CATEGORY + 1,
    SPAN_DURATION,
    SPAN_SELF,
    SPAN_ID,
    SPAN_PARENT,
    SPAN_DEPTH,
    SPAN_DEVICE,
    SPAN_LAYER,
    SPAN_LAYER_PASS,
    SPAN_SHAPES,
    SPAN_DTYPES,
    SPAN_ARGS,
    SPAN_PLACE,
};

static const struct column_kind span_kinds[] = {
    [NAME] = {"name", COLUMN_WORD, false},
    [CATEGORY] = {"category", COLUMN_WORD, false},
    [SPAN_START] = {"start_ns", COLUMN_INT64, false},
    [SPAN_DURATION] = {"duration_ns", COLUMN_INT64, false},
    [SPAN_SELF] = {"self_ns", COLUMN_INT64, false},
    [SPAN_ID] = {"id", COLUMN_INT64, false},
    [SPAN_PARENT] = {"parent_id", COLUMN_INT64, true},
    [SPAN_DEPTH] = {"depth", COLUMN_INT32, false},
    [SPAN_DEVICE] = {"device", COLUMN_WORD, true},
    [SPAN_LAYER] = {"layer", COLUMN_WORD, true},
    [SPAN_LAYER_PASS] = {"layer_pass", COLUMN_WORD, true},
    [SPAN_SHAPES] = {"shapes", COLUMN_WORD, true},
    [SPAN_DTYPES] = {"dtypes", COLUMN_WORD, true},
    [SPAN_ARGS] = {"args", COLUMN_TEXT, true},
    PLACE_KINDS};

enum { SAMPLE_TIME = CATEGORY + 1, SAMPLE_VALUE, SAMPLE_PLACE };

static const struct column_kind sample_kinds[] = {[NAME] = {"name", COLUMN_WORD, false},
                                                  [CATEGORY] = {"category", COLUMN_WORD, false},
                                                  [SAMPLE_TIME] = {"time_ns", COLUMN_INT64, false},
                                                  [SAMPLE_VALUE] = {"value", COLUMN_DOUBLE, false},
                                                  PLACE_KINDS};

struct columns {
    struct sink sink;
    bool has_rows;
    struct stats *stats;
    struct steps steps;
    struct step_cursor step_cursor;
    struct column_rows rows;
    struct column_file file;
    struct column_table tables[OPSCOPE_TABLES];
};

/* ---- One stream's rows into a table ---- */

/* A column's words, by the number of what they were made from, so that each is looked up once.
 * A dictionary thus has only words that are used. */
struct known_words {
    uint32_t *words_plus_one;
    size_t capacity;
};

struct filling {
    struct columns *columns;
    const struct stream *stream;
    struct column_table *table;
    struct known_words known[COUNT_OF(span_kinds)];
};

static NOINLINE uint32_t learn_word(struct filling *filling, size_t column, uint32_t source,
                                    const char *text)
{
    struct known_words *known = &filling->known[column];
    uint32_t word = column_intern(filling->table, column, text);
    if (ARRAY_RESERVE(known->words_plus_one, known->capacity, (size_t)source + 1))
        known->words_plus_one[source] = word + 1;
    return word;
}

/* An empty text is null, in a column that may be. */
static inline void put_word(struct filling *filling, size_t column, uint32_t source,
                            const char *text)
{
    const struct known_words *known = &filling->known[column];
    uint32_t word = NO_NAME;
    if (source < known->capacity && known->words_plus_one[source])
        word = known->words_plus_one[source] - 1;
    else if (text[0] || !filling->table->kinds[column].is_nullable)
        word = learn_word(filling, column, source, text);
    column_put_word(filling->table, column, word);
}

static void put_name(struct filling *filling, uint32_t number)
{
    const struct name *name = &filling->stream->names->names[number];
    put_word(filling, NAME, number, name->name);
    put_word(filling, CATEGORY, number, name->category);
}

static void put_place(struct filling *filling, size_t first, uint32_t thread_index, int64_t time_ns)
{
    struct column_table *table = filling->table;
    const struct process *process = &filling->stream->process;
    const struct row_thread *thread = &filling->columns->rows.threads[thread_index];
    const struct step *step =
        step_cursor_find(&filling->columns->step_cursor, filling->stream, time_ns);
    if (step)
        column_put_int64(table, first + PLACE_STEP, step->number);
    else
        column_put_null(table, first + PLACE_STEP);
    put_word(filling, first + PLACE_HOST, 0, process->host);
    if (process->rank.is_known)
        column_put_int32(table, first + PLACE_RANK, (int32_t)process->rank.number);
    else
        column_put_null(table, first + PLACE_RANK);
    column_put_int64(table, first + PLACE_PID, process->pid);
    put_word(filling, first + PLACE_PROCESS, 0, process->name);
    column_put_int64(table, first + PLACE_TID, thread->tid);
    put_word(filling, first + PLACE_THREAD, thread_index, thread->name ? thread->name : "");
}

static void put_layer(struct filling *filling, uint32_t layer)
{
    const struct name_table *names = filling->stream->names;
    enum name_role role = name_role_of(&filling->columns->rows.roles, names, layer);
    const char *pass = role == ROLE_LAYER_BACKWARD ? "backward" : "forward";
    put_word(filling, SPAN_LAYER, layer,
             role_is_layer(role) ? layer_path_of(names->names[layer].name) : "");
    put_word(filling, SPAN_LAYER_PASS, layer, role_is_layer(role) ? pass : "");
}

static void put_args(struct filling *filling, const struct span_row *row)
{
    struct column_rows *rows = &filling->columns->rows;
    const struct name *inputs = row->inputs == NO_NAME ? NULL : &rows->inputs.names[row->inputs];
    put_word(filling, SPAN_SHAPES, row->inputs, inputs ? inputs->name : "");
    put_word(filling, SPAN_DTYPES, row->inputs, inputs ? inputs->category : "");
    if (!row->args_place) {
        column_put_null(filling->table, SPAN_ARGS);
        return;
    }
    struct cursor json = spool_get(&rows->args, row->args_place);
    column_put_text(filling->table, SPAN_ARGS,
                    (struct text){(const char *)json.at, cursor_left(&json)});
}

static void put_spans(struct filling *filling)
{
    struct column_table *table = filling->table;
    const struct column_rows *rows = &filling->columns->rows;
    int64_t first_id = table->row_count;
    for (size_t i = 0, count = span_row_count(rows); i < count && !table->file->failure; i++) {
        const struct span_row *row = span_row_at(rows, i);
        if (row->state == ROW_UNFINISHED)
            continue;
        put_name(filling, row->name);
        column_put_int64(table, SPAN_START, row->start_ns);
        column_put_int64(table, SPAN_DURATION, row->duration_ns);
        column_put_int64(table, SPAN_SELF, row->self_ns);
        column_put_int64(table, SPAN_ID, first_id + row->number);
        if (row->parent == NO_ROW)
            column_put_null(table, SPAN_PARENT);
        else
            column_put_int64(table, SPAN_PARENT, first_id + span_row_at(rows, row->parent)->number);
        column_put_int32(table, SPAN_DEPTH, row->depth);
        put_word(filling, SPAN_DEVICE, row->name, filling->stream->names->names[row->name].device);
        put_layer(filling, row->layer);
        put_args(filling, row);
        put_place(filling, SPAN_PLACE, row->thread, row->start_ns);
        column_table_end_row(table);
    }
}

static void put_samples(struct filling *filling)
{
    const struct buffer *samples = &filling->columns->rows.samples;
    for (size_t at = 0; at < samples->size; at += sizeof(struct sample_row)) {
        const struct sample_row *sample = (const void *)(samples->data + at);
        put_name(filling, sample->name);
        column_put_int64(filling->table, SAMPLE_TIME, sample->time_ns);
        column_put_double(filling->table, SAMPLE_VALUE, sample->value);
        put_place(filling, SAMPLE_PLACE, sample->thread, sample->time_ns);
        column_table_end_row(filling->table);
    }
}

static void fill(struct columns *columns, const struct stream *stream, size_t table,
                 void (*put_rows)(struct filling *))
{
    struct filling filling = {columns, stream, .table = &columns->tables[table]};
    put_rows(&filling);
    for (size_t i = 0; i < COUNT_OF(filling.known); i++)
        free(filling.known[i].words_plus_one);
}

/* ---- The sink ---- */

static void write_events(struct sink *sink, const struct stream *stream, const struct track *track,
                         const struct event *events, size_t count)
{
    struct columns *columns = CONTAINER_OF(sink, struct columns, sink);
    struct sink *stats = stats_sink(columns->stats);
    stats->write(stats, stream, track, events, count);
    columns->steps.sink.write(&columns->steps.sink, stream, track, events, count);
    column_rows_add(&columns->rows, stream, track, events, count);
}

static void end_stream(struct sink *sink, const struct stream *stream)
{
    struct columns *columns = CONTAINER_OF(sink, struct columns, sink);
    struct sink *stats = stats_sink(columns->stats);
    stats->end(stats, stream);
    columns->steps.sink.end(&columns->steps.sink, stream);
    if (columns->rows.out_of_memory || columns->steps.out_of_memory)
        columns->file.failure = ENOMEM;
    if (!columns->file.failure) {
        column_rows_settle(&columns->rows);
        fill(columns, stream, OPSCOPE_TABLE_SPANS, put_spans);
        fill(columns, stream, OPSCOPE_TABLE_COUNTERS, put_samples);
        step_cursor_leave(&columns->step_cursor, stream);
    }
    if (columns->rows.args.failure)
        columns->file.failure = columns->rows.args.failure;
    column_rows_free(&columns->rows);
    column_rows_init(&columns->rows);
}

struct sink *columns_sink(struct columns *columns)
{
    return columns->has_rows ? &columns->sink : stats_sink(columns->stats);
}

struct columns *columns_create(int fd, bool has_rows)
{
    struct columns *columns = malloc(sizeof *columns);
    if (!columns)
        return NULL;
    *columns = (struct columns){.sink = {.write = write_events, .end = end_stream},
                                .has_rows = has_rows,
                                .stats = stats_create(),
                                .step_cursor.steps = &columns->steps,
                                .file.fd = fd};
    steps_init(&columns->steps);
    column_rows_init(&columns->rows);
    if (columns->stats &&
        column_table_init(&columns->tables[OPSCOPE_TABLE_SPANS], &columns->file, span_kinds,
                          COUNT_OF(span_kinds)) &&
        column_table_init(&columns->tables[OPSCOPE_TABLE_COUNTERS], &columns->file, sample_kinds,
                          COUNT_OF(sample_kinds)))
        return columns;
    columns_destroy(columns);
    return NULL;
}

void columns_destroy(struct columns *columns)
{
    if (!columns)
        return;
    for (size_t i = 0; i < OPSCOPE_TABLES; i++)
        column_table_free(&columns->tables[i]);
    column_rows_free(&columns->rows);
    steps_free(&columns->steps);
    stats_destroy(columns->stats);
    free(columns);
}

bool columns_finish(struct columns *columns, struct error *error)
{
    struct column_file *file = &columns->file;
    opscope_column_file head;
    for (size_t i = 0; i < OPSCOPE_TABLES; i++)
        head.tables[i] = column_table_finish(&columns->tables[i]);
    struct buffer stats = {0};
    stats_snapshot_encode(columns->stats, &stats);
    head.stats_size = stats.size;
    head.stats_place = column_file_append(file, stats.data, stats.size);
    if (stats.failed)
        file->failure = ENOMEM;
    buffer_free(&stats);
    if (!file->failure && !file_write_at(file->fd, 0, &head, sizeof head))
        file->failure = errno;
    return !file->failure || temporary_file_error(error, file->failure);
}
