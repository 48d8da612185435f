/* A consumer may move any child out of its parent and release the two in either order. So each
 * schema and array has one allocation of its own, which also holds its children's structs. */
#include "arrow.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

struct mapping *mapping_open(int fd)
{
    struct stat status;
    struct mapping *mapping = fstat(fd, &status) == 0 ? malloc(sizeof *mapping) : NULL;
    if (!mapping)
        return NULL;
    /* Writable, or an in-place operation on a tensor that shares a column would be a crash. */
    size_t size = (size_t)status.st_size;
    void *file = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, fd, 0);
    if (file == MAP_FAILED) {
        free(mapping);
        return NULL;
    }
    *mapping = (struct mapping){file, size, 1};
    return mapping;
}

static struct mapping *mapping_hold(struct mapping *mapping)
{
    mapping->holders++;
    return mapping;
}

void mapping_release(struct mapping *mapping)
{
    if (--mapping->holders)
        return;
    munmap(mapping->file, mapping->size);
    free(mapping);
}

static const void *at_place(const struct mapping *mapping, uint64_t place)
{
    return (const char *)mapping->file + place;
}

/* ---- Schemas ---- */

struct schema_parts {
    opscope_column column; /* a copy, so that a schema alone does not keep the file */
    struct ArrowSchema dictionary;
    struct ArrowSchema children[]; /* and then the pointers to them */
};

static void release_schema(struct ArrowSchema *schema)
{
    for (int64_t i = 0; i < schema->n_children; i++)
        if (schema->children[i]->release)
            schema->children[i]->release(schema->children[i]);
    if (schema->dictionary && schema->dictionary->release)
        schema->dictionary->release(schema->dictionary);
    free(schema->private_data);
    schema->release = NULL;
}

/* Its children start out as released. */
static struct schema_parts *make_schema(struct ArrowSchema *out, const opscope_column *column,
                                        int64_t child_count)
{
    struct schema_parts *parts =
        calloc(1, sizeof *parts + (size_t)child_count * (sizeof *out + sizeof(void *)));
    if (!parts)
        return NULL;
    parts->column = *column;
    *out = (struct ArrowSchema){.format = parts->column.format,
                                .name = parts->column.name,
                                .flags = column->is_nullable ? ARROW_FLAG_NULLABLE : 0,
                                .n_children = child_count,
                                .children = (void *)(parts->children + child_count),
                                .release = release_schema,
                                .private_data = parts};
    for (int64_t i = 0; i < child_count; i++)
        out->children[i] = &parts->children[i];
    return parts;
}

static bool make_column_schema(struct ArrowSchema *out, const opscope_column *column)
{
    struct schema_parts *parts = make_schema(out, column, 0);
    if (!parts || !column->dictionary.buffer_count)
        return parts != NULL;
    out->dictionary = &parts->dictionary;
    return make_schema(out->dictionary, &(opscope_column){.format = "U"}, 0) != NULL;
}

int arrow_export_schema(const struct mapping *mapping, size_t table, struct ArrowSchema *out)
{
    const opscope_column_table *layout = &mapping->file->tables[table];
    const opscope_column *columns = at_place(mapping, layout->columns_place);
    if (!make_schema(out, &(opscope_column){.format = "+s"}, layout->column_count))
        return ENOMEM;
    for (int64_t i = 0; i < layout->column_count; i++) {
        if (!make_column_schema(out->children[i], &columns[i])) {
            release_schema(out);
            return ENOMEM;
        }
    }
    return 0;
}

/* ---- Arrays ---- */

struct array_parts {
    struct mapping *mapping;
    const void *buffers[3];
    struct ArrowArray dictionary;
    struct ArrowArray children[]; /* and then the pointers to them */
};

static void release_array(struct ArrowArray *array)
{
    struct array_parts *parts = array->private_data;
    for (int64_t i = 0; i < array->n_children; i++)
        if (array->children[i]->release)
            array->children[i]->release(array->children[i]);
    if (array->dictionary && array->dictionary->release)
        array->dictionary->release(array->dictionary);
    mapping_release(parts->mapping);
    free(parts);
    array->release = NULL;
}

/* Its children start out as released. */
static struct array_parts *make_array(struct ArrowArray *out, struct mapping *mapping,
                                      const opscope_column_array *array, int64_t child_count)
{
    struct array_parts *parts =
        calloc(1, sizeof *parts + (size_t)child_count * (sizeof *out + sizeof(void *)));
    if (!parts)
        return NULL;
    parts->mapping = mapping_hold(mapping);
    *out = (struct ArrowArray){.length = array->length,
                               .null_count = array->null_count,
                               .n_buffers = array->buffer_count,
                               .n_children = child_count,
                               .buffers = parts->buffers,
                               .children = (void *)(parts->children + child_count),
                               .release = release_array,
                               .private_data = parts};
    for (int64_t i = 0; i < array->buffer_count; i++)
        if (array->buffer_places[i])
            parts->buffers[i] = at_place(mapping, array->buffer_places[i]);
    for (int64_t i = 0; i < child_count; i++)
        out->children[i] = &parts->children[i];
    return parts;
}

static bool make_column_array(struct ArrowArray *out, struct mapping *mapping,
                              const opscope_column *column, const opscope_column_array *array)
{
    struct array_parts *parts = make_array(out, mapping, array, 0);
    if (!parts || !column->dictionary.buffer_count)
        return parts != NULL;
    out->dictionary = &parts->dictionary;
    return make_array(out->dictionary, mapping, &column->dictionary, 0) != NULL;
}

/* ---- Streams ---- */

struct stream_place {
    struct mapping *mapping;
    size_t table;
    int64_t batch;
};

static int get_schema(struct ArrowArrayStream *stream, struct ArrowSchema *out)
{
    const struct stream_place *place = stream->private_data;
    return arrow_export_schema(place->mapping, place->table, out);
}

static int get_next(struct ArrowArrayStream *stream, struct ArrowArray *out)
{
    struct stream_place *place = stream->private_data;
    struct mapping *mapping = place->mapping;
    const opscope_column_table *layout = &mapping->file->tables[place->table];
    *out = (struct ArrowArray){0};
    if (place->batch == layout->batch_count)
        return 0;
    const opscope_column *columns = at_place(mapping, layout->columns_place);
    const opscope_column_array *arrays = at_place(mapping, layout->arrays_place);
    arrays += place->batch * layout->column_count;
    opscope_column_array rows = {.length = arrays->length, .buffer_count = 1};
    if (!make_array(out, mapping, &rows, layout->column_count))
        return ENOMEM;
    for (int64_t i = 0; i < layout->column_count; i++) {
        if (!make_column_array(out->children[i], mapping, &columns[i], &arrays[i])) {
            release_array(out);
            return ENOMEM;
        }
    }
    place->batch++;
    return 0;
}

static const char *get_last_error(struct ArrowArrayStream *stream)
{
    (void)stream;
    return "out of memory";
}

static void release_stream(struct ArrowArrayStream *stream)
{
    struct stream_place *place = stream->private_data;
    mapping_release(place->mapping);
    free(place);
    stream->release = NULL;
}

int arrow_export_stream(struct mapping *mapping, size_t table, struct ArrowArrayStream *out)
{
    struct stream_place *place = malloc(sizeof *place);
    if (!place)
        return ENOMEM;
    *place = (struct stream_place){mapping_hold(mapping), table, 0};
    *out = (struct ArrowArrayStream){get_schema, get_next, get_last_error, release_stream, place};
    return 0;
}
