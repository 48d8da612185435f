/* Makes `with opscope.span("step")` allocate nothing after its second pass.
 *
 * Most of that statement's cost would be making the span and binding its two methods. So recent
 * spans are kept, with their methods bound, and one is handed out again when it is closed and
 * nothing else refers to it. Names go by identity, which suits literals. */
#include "span.h"

enum { SLOT_BITS = 8, METHODS = 2 };

static struct slot {
    PyObject *name, *category;
    struct span *span;
} slots[1 << SLOT_BITS];

/* Stands in the type for __enter__ or __exit__, and gives the bound method that a span has kept. */
struct descriptor {
    PyObject ob_base;
    int method;
};

static PyObject *plain_descriptors[METHODS];
static descrgetfunc bind_method;

static PyObject *descriptor_get(PyObject *self, PyObject *object, PyObject *type)
{
    int method = ((struct descriptor *)self)->method;
    if (object && Py_IS_TYPE(object, span_type) && ((struct span *)object)->bound[method])
        return Py_NewRef(((struct span *)object)->bound[method]);
    return bind_method(plain_descriptors[method], object, type);
}

static struct slot *slot_of(const PyObject *name)
{
    return &slots[(uint64_t)(uintptr_t)name * 0x9E3779B97F4A7C15u >> (64 - SLOT_BITS)];
}

/* Done at the first reuse, so that a name that never comes again does not pay for it. Binding can
 * start a collection, which may evict the span; only a span in the table may keep its methods. */
static void keep_methods(const struct slot *slot, struct span *span)
{
    for (int method = 0; method < METHODS; method++) {
        PyObject *bound = bind_method(plain_descriptors[method], (PyObject *)span, NULL);
        if (!bound)
            PyErr_Clear();
        else if (slot->span == span)
            span->bound[method] = bound;
        else
            Py_DECREF(bound);
    }
}

PyObject *span_reuse_find(PyObject *name, PyObject *category)
{
    const struct slot *slot = slot_of(name);
    if (slot->name != name || slot->category != category)
        return NULL;
    struct span *span = slot->span;
    int bound_count = (span->bound[0] != NULL) + (span->bound[1] != NULL);
    if (span->count > 0 || Py_REFCNT((PyObject *)span) != 1 + bound_count)
        return NULL;
    Py_INCREF((PyObject *)span);
    if (bound_count == 0)
        keep_methods(slot, span);
    return (PyObject *)span;
}

void span_reuse_keep(PyObject *name, PyObject *category, PyObject *span)
{
    /* A subclass's object could be of any size, and its life is the program's business. */
    if (!PyUnicode_CheckExact(name) || (category != Py_None && !PyUnicode_CheckExact(category)))
        return;
    struct slot *slot = slot_of(name);
    struct slot evicted = *slot;
    *slot = (struct slot){Py_NewRef(name), Py_NewRef(category), (struct span *)Py_NewRef(span)};
    if (!evicted.span)
        return;
    /* The methods refer back to the span, and the collector cannot see that cycle. */
    for (int method = 0; method < METHODS; method++)
        Py_CLEAR(evicted.span->bound[method]);
    Py_DECREF((PyObject *)evicted.span);
    Py_DECREF(evicted.category);
    Py_DECREF(evicted.name);
}

static bool replace_descriptor(PyTypeObject *descriptor_type, int method, const char *name)
{
    plain_descriptors[method] = PyObject_GetAttrString((PyObject *)span_type, name);
    if (!plain_descriptors[method])
        return false;
    bind_method = (descrgetfunc)PyType_GetSlot(Py_TYPE(plain_descriptors[method]), Py_tp_descr_get);
    struct descriptor *descriptor = PyObject_New(struct descriptor, descriptor_type);
    if (!descriptor)
        return false;
    descriptor->method = method;
    int status = PyObject_SetAttrString((PyObject *)span_type, name, (PyObject *)descriptor);
    Py_DECREF((PyObject *)descriptor);
    return status == 0;
}

bool span_reuse_init(void)
{
    static PyType_Slot type_slots[] = {{Py_tp_descr_get, descriptor_get}, {0, NULL}};
    static PyType_Spec spec = {
        .name = "opscope._native.span_method",
        .basicsize = sizeof(struct descriptor),
        .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
        .slots = type_slots,
    };
    PyTypeObject *type = (PyTypeObject *)PyType_FromSpec(&spec);
    bool ok =
        type && replace_descriptor(type, 0, "__enter__") && replace_descriptor(type, 1, "__exit__");
    Py_XDECREF((PyObject *)type);
    return ok;
}
