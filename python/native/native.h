/* What the files of the extension opscope._native share. It uses only the stable ABI.
 * As in CPython, a false, negative or NULL result means that an exception is set. */
#pragma once

#include <Python.h>
#include <stdbool.h>

#include <opscope/adapter.h>

#define AS_METHOD(function) ((PyCFunction)(void (*)(void))(function))

/* ---- module.c ---- */

extern PyObject *error_type;

/* Raises opscope_last_error(). Returns NULL. */
PyObject *raise_last_error(void);

/* None for a status of 0, else raise_last_error(). */
PyObject *none_or_error(int status);

/* ---- control.c ---- */

/* Takes them over. For NULL, raise_last_error(). */
PyObject *stats_to_object(opscope_stats *stats);

/* ---- text.c ---- */

/* A C string that lives as long as both this and the object that it came from. */
struct text {
    const char *bytes;
    PyObject *copy; /* NULL if `bytes` is borrowed */
};

/* Takes any str or bytes. NUL and lone surrogates become U+FFFD. */
bool text_from_object(struct text *text, PyObject *object);
void text_release(struct text *text);

/* Decodes, replacing what is not UTF-8. */
PyObject *text_to_str(const char *bytes);

/* ---- thread_name.c ---- */

extern _Thread_local bool thread_is_named;
void thread_name_adopt(void);

/* Call before an event that will be recorded. It can run Python code, but never raises. */
static inline void thread_name_ensure(void)
{
    if (!thread_is_named)
        thread_name_adopt();
}

/* ---- span_args.c ---- */

/* Keyword arguments, converted so that they hold no object that could be part of a cycle. */
struct span_args;

struct span_args *span_args_create(PyObject *keywords);
void span_args_attach(const struct span_args *args, opscope_span span);
void span_args_destroy(struct span_args *args);

/* ---- Each adds its file's part to the module ---- */

int columns_add(PyObject *module);
int control_add(PyObject *module);
int job_add(PyObject *module);
int job_span_add(PyObject *module);
int memory_scope_add(PyObject *module);
int objects_add(PyObject *module);
int span_add(PyObject *module);
int thread_name_add(PyObject *module);
