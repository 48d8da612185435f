/* Settings, state and statistics. These wait for the drain, so each releases the GIL. */
#include "native.h"

#include <stdlib.h>

#define WITHOUT_GIL(statement)                       \
    do {                                             \
        PyThreadState *thread = PyEval_SaveThread(); \
        statement;                                   \
        PyEval_RestoreThread(thread);                \
    } while (0)

static const char stats_capsule[] = "opscope.stats";

static PyObject *call_without_gil(int (*call)(void))
{
    int status;
    WITHOUT_GIL(status = call());
    return none_or_error(status);
}

static PyObject *start(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
    return call_without_gil(opscope_start);
}

static PyObject *stop(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
    return call_without_gil(opscope_stop);
}

static PyObject *pause_capture(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
    return call_without_gil(opscope_pause);
}

static PyObject *end_step(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
    return call_without_gil(opscope_step);
}

static PyObject *resume_capture(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
    return call_without_gil(opscope_resume);
}

static PyObject *close_capture(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
    return call_without_gil(opscope_adapter_close);
}

static PyObject *state(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
    static const char *const names[] = {
        [OPSCOPE_STOPPED] = "stopped", [OPSCOPE_RUNNING] = "running", [OPSCOPE_PAUSED] = "paused"};
    opscope_state current;
    WITHOUT_GIL(current = opscope_get_state());
    return PyUnicode_FromString(names[current]);
}

static PyObject *dump(PyObject *Py_UNUSED(module), PyObject *args)
{
    int finished, status;
    if (!PyArg_ParseTuple(args, "p", &finished))
        return NULL;
    WITHOUT_GIL(status = opscope_dump(finished));
    return none_or_error(status);
}

static PyObject *get(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *key;
    char *value;
    if (!PyArg_ParseTuple(args, "y", &key))
        return NULL;
    WITHOUT_GIL(value = opscope_get(key));
    if (!value)
        return raise_last_error();
    PyObject *result = PyBytes_FromString(value);
    free(value);
    return result;
}

/* Each argument is a tuple of two bytes objects: nothing can change them while the GIL is free. */
static PyObject *configure(PyObject *Py_UNUSED(module), PyObject *pairs)
{
    Py_ssize_t count = PyTuple_Size(pairs);
    const char **keys = PyMem_Malloc(2 * (size_t)count * sizeof *keys);
    if (!keys)
        return PyErr_NoMemory();
    const char **values = keys + count;
    bool parsed = true;
    for (Py_ssize_t i = 0; parsed && i < count; i++)
        parsed = PyArg_ParseTuple(PyTuple_GetItem(pairs, i), "yy", &keys[i], &values[i]);
    int status = 0;
    if (parsed)
        WITHOUT_GIL(status = opscope_configure((size_t)count, keys, values));
    PyMem_Free((void *)keys);
    return parsed ? none_or_error(status) : NULL;
}

static void stats_release(PyObject *capsule)
{
    opscope_stats_destroy(PyCapsule_GetPointer(capsule, stats_capsule));
}

static PyObject *stats_take(PyObject *Py_UNUSED(module), PyObject *args)
{
    int reset;
    opscope_stats *stats;
    if (!PyArg_ParseTuple(args, "p", &reset))
        return NULL;
    WITHOUT_GIL(stats = opscope_stats_take(reset));
    if (!stats)
        return raise_last_error();
    PyObject *capsule = PyCapsule_New(stats, stats_capsule, stats_release);
    if (!capsule)
        opscope_stats_destroy(stats);
    return capsule;
}

static PyObject *stats_render(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *capsule;
    const char *format, *sort_by;
    int ascending;
    if (!PyArg_ParseTuple(args, "Ossp", &capsule, &format, &sort_by, &ascending))
        return NULL;
    const opscope_stats *stats = PyCapsule_GetPointer(capsule, stats_capsule);
    if (!stats)
        return NULL;
    char *rendered;
    WITHOUT_GIL(rendered = opscope_stats_render(stats, format, sort_by, ascending));
    if (!rendered)
        return raise_last_error();
    PyObject *result = text_to_str(rendered);
    free(rendered);
    return result;
}

static PyMethodDef functions[] = {
    {"start", start, METH_NOARGS, NULL},
    {"stop", stop, METH_NOARGS, NULL},
    {"pause", pause_capture, METH_NOARGS, NULL},
    {"resume", resume_capture, METH_NOARGS, NULL},
    {"step", end_step, METH_NOARGS,
     "step()\n--\n\nEnd a step of the schedule that skip_steps and record_steps set."},
    {"close", close_capture, METH_NOARGS, NULL},
    {"state", state, METH_NOARGS, NULL},
    {"dump", dump, METH_VARARGS, NULL},
    {"get", get, METH_VARARGS, NULL},
    {"configure", configure, METH_VARARGS, NULL},
    {"stats_take", stats_take, METH_VARARGS, NULL},
    {"stats_render", stats_render, METH_VARARGS, NULL},
    {0},
};

int control_add(PyObject *module)
{
    return PyModule_AddFunctions(module, functions);
}
