/* The span object, for span.c and span_reuse.c. */
#pragma once

#include "native.h"

#include <pthread.h>

struct entry {
    opscope_span span;
    pthread_t thread;
    /* Coroutines interleave on one thread, so their frames tell them apart. Finding the frame is
     * slow, and the only entry needs no telling apart: its owner stays UNKNOWN_OWNER. */
    const void *owner;
};

struct span {
    PyObject ob_base;
    opscope_name name;
    struct span_args *args; /* may be NULL */
    size_t count, capacity;
    struct entry *entries; /* oldest first */
    struct entry only;     /* where `entries` points until there are two */
    PyObject *bound[2];    /* __enter__ and __exit__, while span_reuse.c keeps the span */
};

extern PyTypeObject *span_type;

bool span_reuse_init(void);

/* A new reference to a span that is as good as new, or NULL with no exception set. */
PyObject *span_reuse_find(PyObject *name, PyObject *category);

/* Offers a span that has no arguments. */
void span_reuse_keep(PyObject *name, PyObject *category, PyObject *span);
