/* Names on the timeline. The kernel does not know the names that `threading` gives. */
#include "native.h"

_Thread_local bool thread_is_named;

/* Bound at import, since an event may come when importing no longer works, or is under way. */
static PyObject *python_thread_name;

static PyObject *call_with_name(int (*call)(const char *), PyObject *name)
{
    struct text text;
    if (!text_from_object(&text, name))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread(); /* naming a process waits for the drain */
    int status = call(text.bytes);
    PyEval_RestoreThread(thread);
    text_release(&text);
    return none_or_error(status);
}

static PyObject *set_thread_name(PyObject *Py_UNUSED(module), PyObject *name)
{
    return call_with_name(opscope_set_thread_name, name);
}

static PyObject *set_process_name(PyObject *Py_UNUSED(module), PyObject *name)
{
    return call_with_name(opscope_set_process_name, name);
}

static PyObject *set_rank(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    int rank, world_size;
    if (!PyArg_ParseTuple(arguments, "ii:set_rank", &rank, &world_size))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    int status = opscope_set_rank(rank, world_size);
    PyEval_RestoreThread(thread);
    return none_or_error(status);
}

void thread_name_adopt(void)
{
    thread_is_named = true;
    if (opscope_adapter_thread_has_name())
        return;
    PyObject *name = PyObject_CallNoArgs(python_thread_name);
    if (name && name != Py_None)
        Py_XDECREF(call_with_name(opscope_set_thread_name, name));
    Py_XDECREF(name);
    /* A signal handler may have run in there, and a Ctrl-C must not be lost. */
    if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_KeyboardInterrupt))
        PyErr_SetInterrupt();
    PyErr_Clear();
}

static PyMethodDef functions[] = {
    {"set_thread_name", set_thread_name, METH_O,
     "set_thread_name(name, /)\n--\n\nName the calling thread on the timeline."},
    {"set_process_name", set_process_name, METH_O,
     "set_process_name(name, /)\n--\n\nName this process on the timeline."},
    {"set_rank", set_rank, METH_VARARGS,
     "set_rank(rank, world_size, /)\n--\n\n"
     "Give this process's place in a job, where its launcher's environment does not."},
    {0},
};

int thread_name_add(PyObject *module)
{
    PyObject *helpers = PyImport_ImportModule("opscope._threads");
    if (!helpers)
        return -1;
    python_thread_name = PyObject_GetAttrString(helpers, "current_name");
    Py_DECREF(helpers);
    if (!python_thread_name)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
