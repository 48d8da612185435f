/* The module object and its exception. The recorder is one a process, so the state is too. */
#include "native.h"

PyObject *error_type;

PyObject *raise_last_error(void)
{
    PyObject *message = text_to_str(opscope_last_error());
    if (message) {
        PyErr_SetObject(error_type, message);
        Py_DECREF(message);
    }
    return NULL;
}

PyObject *none_or_error(int status)
{
    return status < 0 ? raise_last_error() : Py_NewRef(Py_None);
}

static struct PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "opscope._native",
    .m_doc = "Bindings to libopscope. Private: use opscope and opscope.profiler.",
    .m_size = -1,
};

PyMODINIT_FUNC PyInit__native(void)
{
    error_type = PyErr_NewExceptionWithDoc(
        "opscope.Error", "The profiler refused a call. Also known as profiler.MXNetError.",
        PyExc_RuntimeError, NULL);
    PyObject *module = error_type ? PyModule_Create(&definition) : NULL;
    if (!module)
        return NULL;
    if (PyModule_AddObjectRef(module, "Error", error_type) < 0 ||
        PyModule_AddStringConstant(module, "version", opscope_version()) < 0 ||
        control_add(module) < 0 || objects_add(module) < 0 || span_add(module) < 0 ||
        thread_name_add(module) < 0 || memory_scope_add(module) < 0 || columns_add(module) < 0 ||
        job_add(module) < 0 || job_span_add(module) < 0) {
        Py_DECREF(module);
        return NULL;
    }
    return module;
}
