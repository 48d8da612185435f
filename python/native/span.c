/* opscope.span: a context manager and decorator.
 *
 * One object may be open many times at once, through recursion, threads or coroutines, so it
 * keeps a list of entries. The GIL guards the list: no Python code runs while it is in use. */
#include "span.h"

#include <string.h>

/* CO_GENERATOR, CO_COROUTINE and CO_ASYNC_GENERATOR, as the `inspect` module gives them. */
#define SUSPENDABLE_CODE (0x20 | 0x80 | 0x200)

static const char unknown_owner;
#define UNKNOWN_OWNER ((const void *)&unknown_owner)

PyTypeObject *span_type;

/* The calling frame if it is a coroutine's or a generator's, else NULL. It is only compared. */
static const void *current_owner(void)
{
    static PyObject *flags_attribute;
    PyFrameObject *frame = PyEval_GetFrame();
    if (!frame)
        return NULL;
    if (!flags_attribute)
        flags_attribute = PyUnicode_InternFromString("co_flags");
    PyObject *code = (PyObject *)PyFrame_GetCode(frame);
    PyObject *flags = flags_attribute ? PyObject_GetAttr(code, flags_attribute) : NULL;
    Py_DECREF(code);
    if (!flags) {
        PyErr_Clear();
        return NULL;
    }
    bool suspendable = (PyLong_AsLong(flags) & SUSPENDABLE_CODE) != 0;
    Py_DECREF(flags);
    return suspendable ? frame : NULL;
}

/* The caller's own latest entry; else its thread's likeliest; else the oldest of any thread. */
static struct entry *find_among_several(struct span *self, const void *owner)
{
    pthread_t thread = pthread_self();
    struct entry *likeliest = NULL;
    for (size_t i = self->count; i-- > 0;) {
        struct entry *entry = &self->entries[i];
        bool same_thread = pthread_equal(entry->thread, thread);
        if (entry->owner == owner && (owner || same_thread))
            return entry;
        if (same_thread && (!likeliest || entry->owner == UNKNOWN_OWNER))
            likeliest = entry;
    }
    return likeliest ? likeliest : self->entries;
}

struct entry *span_find_entry(struct span *self)
{
    /* This can start a collection, and so run any code. `count` is read again after it. */
    const void *owner = self->count > 1 ? current_owner() : NULL;
    if (self->count == 0) {
        PyErr_SetString(error_type, "the span is not open: enter it with `with` first");
        return NULL;
    }
    return self->count == 1 ? self->entries : find_among_several(self, owner);
}

static bool grow(struct span *self)
{
    struct entry *entries = PyMem_Malloc(4 * self->capacity * sizeof *entries);
    if (!entries)
        return false;
    memcpy(entries, self->entries, self->count * sizeof *entries);
    if (self->entries != &self->only)
        PyMem_Free(self->entries);
    self->entries = entries;
    self->capacity *= 4;
    return true;
}

static PyObject *span_enter(PyObject *object, PyObject *Py_UNUSED(none))
{
    struct span *self = (struct span *)object;
    if (opscope_enabled(self->name))
        thread_name_ensure();
    const void *owner = self->count ? current_owner() : UNKNOWN_OWNER;
    if (self->count == self->capacity && !grow(self))
        return PyErr_NoMemory();
    struct entry *entry = &self->entries[self->count++];
    entry->thread = pthread_self();
    entry->owner = owner;
    entry->is_wait = false;
    if (self->role)
        span_role_begin(self->role, self->name, entry);
    else
        entry->span = opscope_begin(self->name);
    if (self->args)
        span_args_attach(self->args, entry->span);
    return Py_NewRef(object);
}

static PyObject *span_exit(PyObject *object, PyObject *const *Py_UNUSED(exception),
                           Py_ssize_t Py_UNUSED(count))
{
    struct span *self = (struct span *)object;
    struct entry *entry = span_find_entry(self);
    if (!entry)
        return NULL;
    if (entry->is_wait)
        opscope_wait_end(entry->wait);
    else
        opscope_end(entry->span);
    size_t later = (size_t)(&self->entries[--self->count] - entry);
    if (later)
        memmove(entry, entry + 1, later * sizeof *entry);
    Py_RETURN_NONE;
}

static PyObject *span_set(PyObject *object, PyObject *positional, PyObject *keywords)
{
    if (!PyArg_ParseTuple(positional, ":set"))
        return NULL;
    if (!keywords)
        Py_RETURN_NONE;
    struct span_args *args = span_args_create(keywords);
    if (!args)
        return NULL;
    struct entry *entry = span_find_entry((struct span *)object);
    if (entry)
        span_args_attach(args, entry->span);
    span_args_destroy(args);
    return entry ? Py_NewRef(Py_None) : NULL;
}

/* The wrappers are Python functions, so that `inspect`, pickle and frameworks see a function. */
static PyObject *span_decorate(PyObject *object, PyObject *positional, PyObject *keywords)
{
    static char *names[] = {"", NULL};
    PyObject *function;
    if (!PyArg_ParseTupleAndKeywords(positional, keywords, "O:span", names, &function))
        return NULL;
    PyObject *module = PyImport_ImportModule("opscope._decorator");
    if (!module)
        return NULL;
    PyObject *wrapper = PyObject_CallMethod(module, "decorate", "OO", object, function);
    Py_DECREF(module);
    return wrapper;
}

PyObject *span_create(opscope_name name, PyObject *keywords)
{
    struct span *self = PyObject_New(struct span, span_type);
    if (!self)
        return NULL;
    self->name = name;
    self->args = NULL;
    self->role = NULL;
    self->bound[0] = self->bound[1] = NULL;
    self->count = 0;
    self->capacity = 1;
    self->entries = &self->only;
    if (keywords && PyDict_Size(keywords) > 0) {
        self->args = span_args_create(keywords);
        if (!self->args)
            Py_CLEAR(self);
    }
    return (PyObject *)self;
}

static void span_dealloc(PyObject *object)
{
    struct span *self = (struct span *)object;
    PyTypeObject *type = Py_TYPE(object);
    if (self->args)
        span_args_destroy(self->args);
    if (self->role)
        span_role_destroy(self->role);
    if (self->entries != &self->only)
        PyMem_Free(self->entries);
    PyObject_Free(object);
    Py_DECREF(type);
}

/* How a kind of span is interned, from its name and its second parameter. */
typedef opscope_name intern_function(const char *name, const char *second);

static opscope_name intern_user(const char *name, const char *category)
{
    return opscope_intern(category ? category : "user", name);
}

static opscope_name intern_api(const char *name, const char *category)
{
    return opscope_intern_api(category, name);
}

static opscope_name intern_imperative(const char *name, const char *device)
{
    return opscope_intern_operator(name, device, OPSCOPE_IMPERATIVE);
}

static opscope_name intern_symbolic(const char *name, const char *device)
{
    return opscope_intern_operator(name, device, OPSCOPE_SYMBOLIC);
}

static PyObject *span_create_named(intern_function *intern, PyObject *name, PyObject *second,
                                   PyObject *keywords)
{
    struct text name_text, second_text = {NULL, NULL};
    if (!text_from_object(&name_text, name))
        return NULL;
    PyObject *span = NULL;
    if (second == Py_None || text_from_object(&second_text, second))
        span = span_create(intern(name_text.bytes, second_text.bytes), keywords);
    text_release(&name_text);
    text_release(&second_text);
    return span;
}

/* Moves a parameter that was not given by position out of `keywords`. A new reference. */
static PyObject *take_parameter(PyObject *positional, Py_ssize_t index, PyObject *keywords,
                                const char *name)
{
    PyObject *by_keyword = PyDict_GetItemString(keywords, name);
    if (index < PyTuple_Size(positional)) {
        if (by_keyword)
            return PyErr_Format(PyExc_TypeError, "span() got multiple values for '%s'", name);
        return Py_NewRef(PyTuple_GetItem(positional, index));
    }
    if (!by_keyword)
        return Py_NewRef(Py_None);
    Py_INCREF(by_keyword);
    if (PyDict_DelItemString(keywords, name) < 0)
        Py_CLEAR(by_keyword);
    return by_keyword;
}

PyObject *span_create_checked(PyObject *name, PyObject *category, PyObject *keywords)
{
    if (name == Py_None || (!PyUnicode_CheckExact(name) && PyCallable_Check(name)))
        return PyErr_Format(PyExc_TypeError, "span() needs a name, as in @opscope.span(\"step\")");
    return span_create_named(intern_user, name, category, keywords);
}

static PyObject *span_reuse_or_create(PyObject *name, PyObject *category)
{
    PyObject *span = span_reuse_find(name, category);
    if (span)
        return span;
    span = span_create_checked(name, category, NULL);
    if (span)
        span_reuse_keep(name, category, span);
    return span;
}

static PyObject *span_new(PyTypeObject *Py_UNUSED(type), PyObject *positional, PyObject *keywords)
{
    if (!keywords && Py_SIZE(positional) == 1)
        return span_reuse_or_create(PyTuple_GetItem(positional, 0), Py_None);
    PyObject *name = Py_None, *category = Py_None;
    if (!PyArg_UnpackTuple(positional, "span", 0, 2, &name, &category))
        return NULL;
    if (!keywords)
        return span_reuse_or_create(name, category);

    PyObject *rest = PyDict_Copy(keywords);
    name = rest ? take_parameter(positional, 0, rest, "name") : NULL;
    category = name ? take_parameter(positional, 1, rest, "category") : NULL;
    PyObject *span = category ? span_create_checked(name, category, rest) : NULL;
    Py_XDECREF(category);
    Py_XDECREF(name);
    Py_XDECREF(rest);
    return span;
}

static PyObject *operator_span(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *name, *device, *keywords;
    int symbolic;
    if (!PyArg_ParseTuple(args, "OOpO!", &name, &device, &symbolic, &PyDict_Type, &keywords))
        return NULL;
    return span_create_named(symbolic ? intern_symbolic : intern_imperative, name, device,
                             keywords);
}

static PyObject *api_span(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *name, *category, *keywords;
    if (!PyArg_ParseTuple(args, "OOO!", &name, &category, &PyDict_Type, &keywords))
        return NULL;
    return span_create_named(intern_api, name, category, keywords);
}

/* One object may be shared, so a copy of a model that holds it can share it too. */
static PyObject *span_copy(PyObject *self, PyObject *Py_UNUSED(memo))
{
    Py_INCREF(self);
    return self;
}

static PyMethodDef methods[] = {
    {"__copy__", span_copy, METH_NOARGS, NULL},
    {"__deepcopy__", span_copy, METH_O, NULL},
    {"__enter__", span_enter, METH_NOARGS, NULL},
    {"__exit__", AS_METHOD(span_exit), METH_FASTCALL, NULL},
    {"set", AS_METHOD(span_set), METH_VARARGS | METH_KEYWORDS,
     "set($self, /, **args)\n--\n\nAttach arguments to the span while it is open."},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "span(name, category='user', **args)\n--\n\n"
                "Time a `with` block, or each call of a decorated function.\n\n"
                "Keyword arguments are shown with the span on the timeline. One object may be\n"
                "reused, re-entered, and shared between threads and coroutines."},
    {Py_tp_new, span_new},
    {Py_tp_dealloc, span_dealloc},
    {Py_tp_call, span_decorate},
    {Py_tp_methods, methods},
    {0, NULL},
};

static PyType_Spec spec = {
    .name = "opscope.span",
    .basicsize = sizeof(struct span),
    .flags = Py_TPFLAGS_DEFAULT,
    .slots = slots,
};

static PyMethodDef functions[] = {
    {"operator_span", operator_span, METH_VARARGS, NULL},
    {"api_span", api_span, METH_VARARGS, NULL},
    {0},
};

int span_add(PyObject *module)
{
    span_type = (PyTypeObject *)PyType_FromSpec(&spec);
    if (!span_type || !span_reuse_init() || PyModule_AddType(module, span_type) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
