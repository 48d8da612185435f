/* MXNet's objects. A handle is a capsule that destroys its object when it is collected. The
 * library checks the kind of every handle, so one capsule name serves them all. */
#include "native.h"

static const char handle_capsule[] = "opscope.handle";

enum kind { KIND_DOMAIN, KIND_TASK, KIND_FRAME, KIND_EVENT, KIND_COUNTER };

static void destroy(enum kind kind, void *handle)
{
    switch (kind) {
    case KIND_DOMAIN:
        opscope_domain_destroy(handle);
        break;
    case KIND_TASK:
        opscope_task_destroy(handle);
        break;
    case KIND_FRAME:
        opscope_frame_destroy(handle);
        break;
    case KIND_EVENT:
        opscope_event_destroy(handle);
        break;
    case KIND_COUNTER:
        opscope_counter_destroy(handle);
        break;
    }
}

static enum kind kind_of(PyObject *capsule)
{
    return (enum kind)(uintptr_t)PyCapsule_GetContext(capsule);
}

static void handle_release(PyObject *capsule)
{
    destroy(kind_of(capsule), PyCapsule_GetPointer(capsule, handle_capsule));
}

/* A converter for "O&". */
static int to_handle(PyObject *capsule, void **handle)
{
    if (!PyCapsule_IsValid(capsule, handle_capsule)) {
        PyErr_Format(error_type, "%R is not the handle of a profiler object", capsule);
        return 0;
    }
    *handle = PyCapsule_GetPointer(capsule, handle_capsule);
    return 1;
}

static void *create_in_library(enum kind kind, opscope_domain *domain, const char *name)
{
    switch (kind) {
    case KIND_DOMAIN:
        return opscope_domain_create(name);
    case KIND_TASK:
        return opscope_task_create(domain, name);
    case KIND_FRAME:
        return opscope_frame_create(domain, name);
    case KIND_EVENT:
        return opscope_event_create(name);
    default:
        return opscope_counter_create(domain, name);
    }
}

static PyObject *create(PyObject *Py_UNUSED(module), PyObject *args)
{
    int kind;
    PyObject *name;
    void *domain = NULL;
    struct text text;
    if (!PyArg_ParseTuple(args, "iO|O&", &kind, &name, to_handle, &domain) ||
        !text_from_object(&text, name))
        return NULL;
    void *handle = create_in_library(kind, domain, text.bytes);
    text_release(&text);
    if (!handle)
        return raise_last_error();
    PyObject *capsule = PyCapsule_New(handle, handle_capsule, handle_release);
    if (capsule)
        PyCapsule_SetContext(capsule, (void *)(uintptr_t)kind);
    else
        destroy(kind, handle);
    return capsule;
}

static void name_thread_if_recording(void)
{
    if (opscope_adapter_wants() & (OPSCOPE_WANTS_ANYTHING | OPSCOPE_WANTS_TOOLS))
        thread_name_ensure();
}

static PyObject *duration_change(PyObject *args, int (*change)(void *, const void *))
{
    void *handle;
    PyObject *frame = Py_None; /* only compared */
    if (!PyArg_ParseTuple(args, "O&|O", to_handle, &handle, &frame))
        return NULL;
    name_thread_if_recording();
    return none_or_error(change(handle, frame == Py_None ? NULL : frame));
}

static PyObject *duration_start(PyObject *Py_UNUSED(module), PyObject *args)
{
    return duration_change(args, opscope_adapter_start_as);
}

static PyObject *duration_stop(PyObject *Py_UNUSED(module), PyObject *args)
{
    return duration_change(args, opscope_adapter_stop_as);
}

static PyObject *frame_rate(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    void *handle;
    uint64_t count;
    double per_second;
    if (!to_handle(capsule, &handle))
        return NULL;
    if (opscope_frame_rate(handle, &count, &per_second) < 0)
        return raise_last_error();
    return Py_BuildValue("Kd", (unsigned long long)count, per_second);
}

static PyObject *counter_change(PyObject *args, int (*by_integer)(opscope_counter *, int64_t),
                                int (*by_double)(opscope_counter *, double))
{
    void *handle;
    PyObject *number;
    if (!PyArg_ParseTuple(args, "O&O", to_handle, &handle, &number))
        return NULL;
    name_thread_if_recording();
    if (PyFloat_Check(number))
        return none_or_error(by_double(handle, PyFloat_AsDouble(number)));
    int overflow;
    long long integer = PyLong_AsLongLongAndOverflow(number, &overflow);
    if (overflow)
        return PyErr_Format(error_type, "counter overflow: the number does not fit in 64 signed "
                                        "bits; pass a float instead");
    if (integer == -1 && PyErr_Occurred())
        return NULL;
    return none_or_error(by_integer(handle, integer));
}

static PyObject *counter_set(PyObject *Py_UNUSED(module), PyObject *args)
{
    return counter_change(args, opscope_counter_set, opscope_counter_set_double);
}

static PyObject *counter_add(PyObject *Py_UNUSED(module), PyObject *args)
{
    return counter_change(args, opscope_counter_add, opscope_counter_add_double);
}

static PyObject *mark(PyObject *Py_UNUSED(module), PyObject *args)
{
    void *domain;
    PyObject *name;
    int scope;
    struct text text;
    if (!PyArg_ParseTuple(args, "O&Oi", to_handle, &domain, &name, &scope) ||
        !text_from_object(&text, name))
        return NULL;
    name_thread_if_recording();
    int status = opscope_mark(domain, text.bytes, scope);
    text_release(&text);
    return none_or_error(status);
}

static PyObject *range_push(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *name;
    long long color;
    struct text text;
    if (!PyArg_ParseTuple(args, "OL:range_push", &name, &color))
        return NULL;
    if (color < 0 || color > UINT32_MAX)
        return PyErr_Format(PyExc_ValueError, "a color is 0xRRGGBB or 0xAARRGGBB, not %lld", color);
    if (!text_from_object(&text, name))
        return NULL;
    name_thread_if_recording();
    int status = opscope_range_push(text.bytes, (uint32_t)color);
    text_release(&text);
    return none_or_error(status);
}

static PyObject *range_pop(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
    return none_or_error(opscope_range_pop());
}

static PyMethodDef functions[] = {
    {"create", create, METH_VARARGS, NULL},
    {"duration_start", duration_start, METH_VARARGS, NULL},
    {"duration_stop", duration_stop, METH_VARARGS, NULL},
    {"frame_rate", frame_rate, METH_O, NULL},
    {"counter_set", counter_set, METH_VARARGS, NULL},
    {"counter_add", counter_add, METH_VARARGS, NULL},
    {"mark", mark, METH_VARARGS, NULL},
    {"range_push", range_push, METH_VARARGS, NULL},
    {"range_pop", range_pop, METH_NOARGS, NULL},
    {0},
};

int objects_add(PyObject *module)
{
    if (PyModule_AddIntConstant(module, "DOMAIN", KIND_DOMAIN) < 0 ||
        PyModule_AddIntConstant(module, "TASK", KIND_TASK) < 0 ||
        PyModule_AddIntConstant(module, "FRAME", KIND_FRAME) < 0 ||
        PyModule_AddIntConstant(module, "EVENT", KIND_EVENT) < 0 ||
        PyModule_AddIntConstant(module, "COUNTER", KIND_COUNTER) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
