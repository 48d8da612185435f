/* A span's keyword arguments as the library's typed arguments. */
#include "native.h"

struct span_arg {
    opscope_name key;
    enum { ARG_BOOL, ARG_INT, ARG_DOUBLE, ARG_STRING } type;
    union {
        int64_t integer;
        double real;
        PyObject *bytes;
    };
};

struct span_args {
    Py_ssize_t count;
    struct span_arg items[];
};

static bool from_text(struct span_arg *arg, PyObject *value)
{
    struct text text;
    if (!text_from_object(&text, value))
        return false;
    arg->type = ARG_STRING;
    arg->bytes = PyBytes_FromString(text.bytes);
    text_release(&text);
    return arg->bytes != NULL;
}

static bool from_str_of(struct span_arg *arg, PyObject *value)
{
    PyObject *string = PyObject_Str(value);
    bool converted = string && from_text(arg, string);
    Py_XDECREF(string);
    return converted;
}

/* NumPy scalars and one-element tensors are numbers. Arrays have the same slots, but raise. */
static bool from_number(struct span_arg *arg, PyObject *value)
{
    if (PyIndex_Check(value)) {
        int overflow;
        arg->type = ARG_INT;
        arg->integer = PyLong_AsLongLongAndOverflow(value, &overflow);
        if (!PyErr_Occurred())
            return !overflow; /* a huge integer keeps all its digits, as text */
        if (!PyErr_ExceptionMatches(PyExc_Exception))
            return false;
        PyErr_Clear();
    }
    arg->type = ARG_DOUBLE;
    arg->real = PyFloat_AsDouble(value);
    if (!PyErr_Occurred())
        return true;
    if (PyErr_ExceptionMatches(PyExc_Exception))
        PyErr_Clear();
    return false;
}

static bool convert(struct span_arg *arg, PyObject *key, PyObject *value)
{
    struct text text;
    if (!text_from_object(&text, key))
        return false;
    arg->key = opscope_intern("", text.bytes);
    text_release(&text);

    if (PyBool_Check(value)) {
        arg->type = ARG_BOOL;
        arg->integer = value == Py_True;
        return true;
    }
    if (PyUnicode_Check(value) || PyBytes_Check(value))
        return from_text(arg, value);
    if (PyNumber_Check(value) && from_number(arg, value))
        return true;
    return !PyErr_Occurred() && from_str_of(arg, value);
}

struct span_args *span_args_create(PyObject *keywords)
{
    Py_ssize_t capacity = PyDict_Size(keywords), position = 0;
    struct span_args *args = PyMem_Malloc(sizeof *args + (size_t)capacity * sizeof *args->items);
    if (!args) {
        PyErr_NoMemory();
        return NULL;
    }
    args->count = 0;
    PyObject *key, *value;
    while (args->count < capacity && PyDict_Next(keywords, &position, &key, &value)) {
        if (!convert(&args->items[args->count], key, value)) {
            span_args_destroy(args);
            return NULL;
        }
        args->count++;
    }
    return args;
}

void span_args_attach(const struct span_args *args, opscope_span span)
{
    for (const struct span_arg *arg = args->items; arg < args->items + args->count; arg++) {
        switch (arg->type) {
        case ARG_BOOL:
            opscope_arg_bool(span, arg->key, arg->integer != 0);
            break;
        case ARG_INT:
            opscope_arg_int(span, arg->key, arg->integer);
            break;
        case ARG_DOUBLE:
            opscope_arg_double(span, arg->key, arg->real);
            break;
        case ARG_STRING:
            opscope_arg_string(span, arg->key, PyBytes_AsString(arg->bytes));
            break;
        }
    }
}

void span_args_destroy(struct span_args *args)
{
    for (Py_ssize_t i = 0; i < args->count; i++) {
        if (args->items[i].type == ARG_STRING)
            Py_DECREF(args->items[i].bytes);
    }
    PyMem_Free(args);
}
