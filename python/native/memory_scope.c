/* The calling thread's memory scope, for profiler.scope(). A scope is an interned name. */
#include "native.h"

static PyObject *intern_scope(PyObject *Py_UNUSED(module), PyObject *name)
{
    struct text text;
    if (!text_from_object(&text, name))
        return NULL;
    opscope_name scope = opscope_intern("", text.bytes);
    text_release(&text);
    return PyLong_FromUnsignedLong(scope);
}

static PyObject *set_memory_scope(PyObject *Py_UNUSED(module), PyObject *number)
{
    unsigned long scope = PyLong_AsUnsignedLong(number);
    if (PyErr_Occurred())
        return NULL;
    return PyLong_FromUnsignedLong(opscope_set_memory_scope((opscope_name)scope));
}

static PyMethodDef functions[] = {
    {"intern_scope", intern_scope, METH_O, NULL},
    {"set_memory_scope", set_memory_scope, METH_O, NULL},
    {0},
};

int memory_scope_add(PyObject *module)
{
    return PyModule_AddFunctions(module, functions);
}
