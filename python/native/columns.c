/* The file that opscope.read() is given, and its tables in the capsules of Arrow's protocol. */
#include "native.h"

#include <stdlib.h>

#include "arrow.h"

static const char mapping_capsule[] = "opscope.columns";
static const char schema_capsule[] = "arrow_schema";
static const char stream_capsule[] = "arrow_array_stream";

static void destroy_mapping(PyObject *capsule)
{
    mapping_release(PyCapsule_GetPointer(capsule, mapping_capsule));
}

static PyObject *columns_open(PyObject *Py_UNUSED(module), PyObject *file)
{
    int fd = PyObject_AsFileDescriptor(file);
    if (fd < 0)
        return NULL;
    struct mapping *mapping = mapping_open(fd);
    if (!mapping)
        return PyErr_SetFromErrno(PyExc_OSError);
    PyObject *capsule = PyCapsule_New(mapping, mapping_capsule, destroy_mapping);
    if (!capsule)
        mapping_release(mapping);
    return capsule;
}

static PyObject *columns_stats(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    const struct mapping *mapping = PyCapsule_GetPointer(capsule, mapping_capsule);
    return mapping ? stats_to_object(opscope_adapter_column_stats(mapping->file)) : NULL;
}

static struct mapping *parse_table(PyObject *args, size_t *table)
{
    PyObject *capsule;
    int index;
    if (!PyArg_ParseTuple(args, "Oi", &capsule, &index))
        return NULL;
    *table = (size_t)index;
    if (*table < OPSCOPE_TABLES)
        return PyCapsule_GetPointer(capsule, mapping_capsule);
    PyErr_SetString(PyExc_IndexError, "no such table");
    return NULL;
}

static PyObject *columns_length(PyObject *Py_UNUSED(module), PyObject *args)
{
    size_t table;
    const struct mapping *mapping = parse_table(args, &table);
    return mapping ? PyLong_FromLongLong(mapping->file->tables[table].row_count) : NULL;
}

/* A consumer that has taken what a capsule holds leaves its `release` NULL. */

static void free_schema(struct ArrowSchema *schema)
{
    if (schema && schema->release)
        schema->release(schema);
    free(schema);
}

static void destroy_schema(PyObject *capsule)
{
    free_schema(PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule)));
}

static PyObject *columns_schema(PyObject *Py_UNUSED(module), PyObject *args)
{
    size_t table;
    const struct mapping *mapping = parse_table(args, &table);
    if (!mapping)
        return NULL;
    struct ArrowSchema *schema = calloc(1, sizeof *schema);
    PyObject *capsule = schema && arrow_export_schema(mapping, table, schema) == 0
                            ? PyCapsule_New(schema, schema_capsule, destroy_schema)
                            : PyErr_NoMemory();
    if (!capsule)
        free_schema(schema);
    return capsule;
}

static void free_stream(struct ArrowArrayStream *stream)
{
    if (stream && stream->release)
        stream->release(stream);
    free(stream);
}

static void destroy_stream(PyObject *capsule)
{
    free_stream(PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule)));
}

static PyObject *columns_stream(PyObject *Py_UNUSED(module), PyObject *args)
{
    size_t table;
    struct mapping *mapping = parse_table(args, &table);
    if (!mapping)
        return NULL;
    struct ArrowArrayStream *stream = calloc(1, sizeof *stream);
    PyObject *capsule = stream && arrow_export_stream(mapping, table, stream) == 0
                            ? PyCapsule_New(stream, stream_capsule, destroy_stream)
                            : PyErr_NoMemory();
    if (!capsule)
        free_stream(stream);
    return capsule;
}

static PyMethodDef functions[] = {
    {"columns_open", columns_open, METH_O, NULL},
    {"columns_stats", columns_stats, METH_O, NULL},
    {"columns_length", columns_length, METH_VARARGS, NULL},
    {"columns_schema", columns_schema, METH_VARARGS, NULL},
    {"columns_stream", columns_stream, METH_VARARGS, NULL},
    {0},
};

int columns_add(PyObject *module)
{
    if (PyModule_AddIntConstant(module, "SPANS", OPSCOPE_TABLE_SPANS) < 0 ||
        PyModule_AddIntConstant(module, "COUNTERS", OPSCOPE_TABLE_COUNTERS) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
