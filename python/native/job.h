/* Jobs and streams, for job.c and job_span.c. */
#pragma once

#include "native.h"

/* Both keep their names as plain str or bytes, to be pickled. Those cannot be part of a cycle. */
struct stream {
    PyObject ob_base;
    opscope_name interned;
    bool in_order;
    PyObject *name;
};

struct job {
    PyObject ob_base;
    opscope_job handle;
    opscope_name interned;
    int64_t submitted_ns; /* 0 if the submission was not recorded */
    PyObject *name, *category;
    PyObject *stream; /* or None */
};

extern PyTypeObject *job_type, *stream_type;

struct job_list {
    opscope_job *jobs;
    size_t count;
    opscope_job only; /* where `jobs` points if there is no more than one */
};

/* Takes a job or an iterable of them, where None is one that is not known. Release it anyway. */
bool job_list_fill(struct job_list *list, PyObject *jobs);
void job_list_release(struct job_list *list);

/* Job.run() */
PyObject *job_run(PyObject *object, PyObject *positional, PyObject *keywords);
