/* Spans that are a job's run or a wait. */
#include "job.h"
#include "span.h"

struct span_role {
    enum { ROLE_RUN, ROLE_WAIT_FOR_JOBS, ROLE_WAIT_FOR_STREAM } kind;
    opscope_name stream; /* 0 for everything */
    struct job_list list;
};

void span_role_destroy(struct span_role *role)
{
    job_list_release(&role->list);
    PyMem_Free(role);
}

void span_role_begin(const struct span_role *role, opscope_name name, struct entry *entry)
{
    entry->is_wait = role->kind != ROLE_RUN;
    entry->span = entry->is_wait ? opscope_begin(name) : opscope_job_begin(role->list.only);
    if (role->kind == ROLE_WAIT_FOR_JOBS)
        entry->wait = opscope_adapter_waits_for(entry->span, role->list.jobs, role->list.count);
    else if (role->kind == ROLE_WAIT_FOR_STREAM)
        entry->wait = opscope_adapter_waits_for_stream(entry->span, role->stream);
}

/* Takes over a new span, or NULL, and makes it the run of a job that is yet to be filled in. */
static struct span *with_role(PyObject *object)
{
    struct span *span = (struct span *)object;
    if (!span)
        return NULL;
    span->role = PyMem_Calloc(1, sizeof *span->role);
    if (span->role)
        return span;
    Py_DECREF(object);
    PyErr_NoMemory();
    return NULL;
}

PyObject *job_run(PyObject *object, PyObject *positional, PyObject *keywords)
{
    const struct job *job = (struct job *)object;
    if (Py_SIZE(positional) > 0)
        return PyErr_Format(PyExc_TypeError, "run() takes keywords only: use `with job.run():`");
    struct span *span = with_role(span_create(job->interned, keywords));
    if (span)
        span->role->list.only = job->handle;
    return (PyObject *)span;
}

static bool aim_wait(struct span_role *role, PyObject *on)
{
    role->kind = ROLE_WAIT_FOR_STREAM;
    if (Py_IS_TYPE(on, stream_type)) {
        role->stream = ((struct stream *)on)->interned;
        return true;
    }
    if (!PyUnicode_Check(on)) {
        role->kind = ROLE_WAIT_FOR_JOBS;
        return job_list_fill(&role->list, on);
    }
    if (PyUnicode_CompareWithASCIIString(on, "all") == 0)
        return true;
    PyErr_Format(PyExc_ValueError, "a wait is for jobs, an opscope.Stream or 'all', not %R", on);
    return false;
}

static PyObject *wait_span(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *name, *on, *category, *keywords;
    if (!PyArg_ParseTuple(args, "OOOO!", &name, &on, &category, &PyDict_Type, &keywords))
        return NULL;
    struct span *span = with_role(span_create_checked(name, category, keywords));
    if (span && !aim_wait(span->role, on))
        Py_CLEAR(span);
    return (PyObject *)span;
}

static struct entry *find_open(PyObject *span)
{
    if (Py_IS_TYPE(span, span_type))
        return span_find_entry((struct span *)span);
    PyErr_SetString(PyExc_TypeError, "expected an opscope.span");
    return NULL;
}

/* For a call that learns only at its end what it waited for. */
static PyObject *waited_for(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *span, *jobs;
    if (!PyArg_ParseTuple(args, "OO", &span, &jobs))
        return NULL;
    struct job_list list;
    struct entry *entry = job_list_fill(&list, jobs) ? find_open(span) : NULL;
    if (entry) {
        entry->wait = opscope_adapter_waits_for(entry->span, list.jobs, list.count);
        entry->is_wait = true;
    }
    job_list_release(&list);
    return entry ? Py_NewRef(Py_None) : NULL;
}

/* A wait that ends before its job does must not get an arrow from it. */
static PyObject *drop_arrow(PyObject *Py_UNUSED(module), PyObject *span)
{
    struct entry *entry = find_open(span);
    if (!entry)
        return NULL;
    entry->is_wait = false;
    Py_RETURN_NONE;
}

/* Or a later wait for its pool could not tell it from a job whose run was lost. */
static PyObject *cancelled(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct job *job;
    if (!PyArg_ParseTuple(args, "O!", job_type, &job))
        return NULL;
    if (opscope_enabled(job->interned)) {
        opscope_span span = opscope_begin(opscope_intern("job", "cancel"));
        opscope_arg_int(span, opscope_intern("", "job_id"),
                        (int64_t)opscope_adapter_job_id(job->handle));
        opscope_end(span);
    }
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"cancelled", cancelled, METH_VARARGS, NULL},
    {"wait_span", wait_span, METH_VARARGS, NULL},
    {"waited_for", waited_for, METH_VARARGS, NULL},
    {"drop_arrow", drop_arrow, METH_O, NULL},
    {0},
};

int job_span_add(PyObject *module)
{
    return PyModule_AddFunctions(module, functions);
}
