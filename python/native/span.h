/* The span object, for span.c, span_reuse.c and job_span.c. */
#pragma once

#include "native.h"

#include <pthread.h>

struct entry {
    opscope_span span;
    pthread_t thread;
    /* Coroutines interleave on one thread, so their frames tell them apart. Finding the frame is
     * slow, and the only entry needs no telling apart: its owner stays UNKNOWN_OWNER. */
    const void *owner;
    bool is_wait;
    opscope_wait wait;
};

struct span {
    PyObject ob_base;
    opscope_name name;
    struct span_args *args; /* may be NULL */
    struct span_role *role; /* NULL unless it is a job's run or a wait */
    size_t count, capacity;
    struct entry *entries; /* oldest first */
    struct entry only;     /* where `entries` points until there are two */
    PyObject *bound[2];    /* __enter__ and __exit__, while span_reuse.c keeps the span */
};

extern PyTypeObject *span_type;

/* `keywords` may be NULL. */
PyObject *span_create(opscope_name name, PyObject *keywords);
PyObject *span_create_checked(PyObject *name, PyObject *category, PyObject *keywords);

/* The caller's, of a span that is open. */
struct entry *span_find_entry(struct span *self);

void span_role_begin(const struct span_role *role, opscope_name name, struct entry *entry);
void span_role_destroy(struct span_role *role);

bool span_reuse_init(void);

/* A new reference to a span that is as good as new, or NULL with no exception set. */
PyObject *span_reuse_find(PyObject *name, PyObject *category);

/* Offers a span that has no arguments. */
void span_reuse_keep(PyObject *name, PyObject *category, PyObject *span);
