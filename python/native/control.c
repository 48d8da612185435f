/* Settings, state and statistics. These wait for the drain, so each releases the GIL. */
#include "native.h"

#include <stdlib.h>

#define WITHOUT_GIL(statement)                       \
    do {                                             \
        PyThreadState *thread = PyEval_SaveThread(); \
        statement;                                   \
        PyEval_RestoreThread(thread);                \
    } while (0)

static const char outside_capsule[] = "opscope.outside";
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

static PyObject *dump(PyObject *Py_UNUSED(module), PyObject *args)
{
    int finished, status;
    if (!PyArg_ParseTuple(args, "p", &finished))
        return NULL;
    WITHOUT_GIL(status = opscope_dump(finished));
    return none_or_error(status);
}

static PyObject *take_bytes(char *text)
{
    if (!text)
        return raise_last_error();
    PyObject *result = PyBytes_FromString(text);
    free(text);
    return result;
}

static PyObject *get(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *key;
    char *value;
    if (!PyArg_ParseTuple(args, "y", &key))
        return NULL;
    WITHOUT_GIL(value = opscope_get(key));
    return take_bytes(value);
}

static PyObject *file(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    char *path;
    WITHOUT_GIL(path = opscope_adapter_file());
    return take_bytes(path);
}

/* The keys and then the values, for PyMem_Free(). Each pair is a tuple of two bytes objects, so
 * nothing can change them while the GIL is free. */
static const char **split_pairs(PyObject *pairs, size_t *count)
{
    *count = (size_t)PyTuple_Size(pairs);
    const char **keys = PyMem_Malloc(2 * *count * sizeof *keys);
    if (!keys) {
        PyErr_NoMemory();
        return NULL;
    }
    for (size_t i = 0; i < *count; i++) {
        if (!PyArg_ParseTuple(PyTuple_GetItem(pairs, (Py_ssize_t)i), "yy", &keys[i],
                              &keys[*count + i])) {
            PyMem_Free((void *)keys);
            return NULL;
        }
    }
    return keys;
}

static PyObject *configure(PyObject *Py_UNUSED(module), PyObject *pairs)
{
    size_t count;
    int status;
    const char **keys = split_pairs(pairs, &count);
    if (!keys)
        return NULL;
    WITHOUT_GIL(status = opscope_configure(count, keys, keys + count));
    PyMem_Free((void *)keys);
    return none_or_error(status);
}

static PyObject *make_command(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *verb;
    PyObject *pairs;
    size_t count;
    char *command;
    if (!PyArg_ParseTuple(args, "sO!", &verb, &PyTuple_Type, &pairs))
        return NULL;
    const char **keys = split_pairs(pairs, &count);
    if (!keys)
        return NULL;
    WITHOUT_GIL(command = opscope_adapter_make_command(verb, count, keys, keys + count));
    PyMem_Free((void *)keys);
    return take_bytes(command);
}

static PyObject *send_command(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *command;
    int status;
    if (!PyArg_ParseTuple(args, "y", &command))
        return NULL;
    WITHOUT_GIL(status = opscope_adapter_send_command(command));
    return none_or_error(status);
}

static PyObject *apply_command(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *command;
    Py_ssize_t size;
    int status;
    if (!PyArg_ParseTuple(args, "y#", &command, &size))
        return NULL;
    WITHOUT_GIL(status = opscope_apply_command(command, (size_t)size));
    return none_or_error(status);
}

static PyObject *has_rank(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
    int rank, world_size;
    WITHOUT_GIL(rank = opscope_adapter_rank(&world_size));
    return PyBool_FromLong(rank >= 0);
}

static PyObject *enter(PyObject *Py_UNUSED(module), PyObject *pairs)
{
    size_t count;
    opscope_outside *outside;
    const char **keys = split_pairs(pairs, &count);
    if (!keys)
        return NULL;
    WITHOUT_GIL(outside = opscope_adapter_enter(count, keys, keys + count));
    PyMem_Free((void *)keys);
    return outside ? PyCapsule_New(outside, outside_capsule, NULL) : raise_last_error();
}

static PyObject *leave(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    int status;
    opscope_outside *outside = PyCapsule_GetPointer(capsule, outside_capsule);
    if (!outside || PyCapsule_SetName(capsule, "opscope.left") != 0) /* it is freed now */
        return NULL;
    WITHOUT_GIL(status = opscope_adapter_leave(outside));
    return none_or_error(status);
}

static void stats_release(PyObject *capsule)
{
    opscope_stats_destroy(PyCapsule_GetPointer(capsule, stats_capsule));
}

PyObject *stats_to_object(opscope_stats *stats)
{
    if (!stats)
        return raise_last_error();
    PyObject *capsule = PyCapsule_New(stats, stats_capsule, stats_release);
    if (!capsule)
        opscope_stats_destroy(stats);
    return capsule;
}

static PyObject *stats_take(PyObject *Py_UNUSED(module), PyObject *args)
{
    int reset;
    opscope_stats *stats;
    if (!PyArg_ParseTuple(args, "p", &reset))
        return NULL;
    WITHOUT_GIL(stats = opscope_stats_take(reset));
    return stats_to_object(stats);
}

static PyObject *stats_render(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *capsule;
    const char *format, *sort_by;
    int ascending;
    if (!PyArg_ParseTuple(args, "Oszp", &capsule, &format, &sort_by, &ascending))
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
    {"enter", enter, METH_VARARGS, NULL},
    {"leave", leave, METH_O, NULL},
    {"dump", dump, METH_VARARGS, NULL},
    {"get", get, METH_VARARGS, NULL},
    {"file", file, METH_NOARGS, NULL},
    {"configure", configure, METH_VARARGS, NULL},
    {"make_command", make_command, METH_VARARGS, NULL},
    {"send_command", send_command, METH_VARARGS, NULL},
    {"apply_command", apply_command, METH_VARARGS, NULL},
    {"has_rank", has_rank, METH_NOARGS, NULL},
    {"stats_take", stats_take, METH_VARARGS, NULL},
    {"stats_render", stats_render, METH_VARARGS, NULL},
    {0},
};

int control_add(PyObject *module)
{
    return PyModule_AddFunctions(module, functions);
}
