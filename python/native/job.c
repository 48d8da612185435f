/* opscope.Job and opscope.Stream: values that never change, and that pickle. */
#include "job.h"

PyTypeObject *job_type, *stream_type;

static PyObject *default_category;

/* A new reference to a plain str or bytes, which lives as long as `*bytes`. */
static PyObject *plain_name(PyObject *name, const char **bytes)
{
    struct text text;
    if (!text_from_object(&text, name))
        return NULL;
    *bytes = text.bytes;
    if (text.copy)
        return text.copy;
    bool is_plain = PyUnicode_CheckExact(name) || PyBytes_CheckExact(name);
    PyObject *plain = is_plain ? Py_NewRef(name) : PyBytes_FromString(text.bytes);
    if (plain && !is_plain)
        *bytes = PyBytes_AsString(plain);
    return plain;
}

static void free_instance(PyObject *object)
{
    PyTypeObject *type = Py_TYPE(object);
    PyObject_Free(object);
    Py_DECREF(type);
}

/* ---- Streams ---- */

static PyObject *stream_new(PyTypeObject *type, PyObject *positional, PyObject *keywords)
{
    static char *names[] = {"name", "in_order", NULL};
    PyObject *name;
    int in_order = true;
    const char *bytes;
    if (!PyArg_ParseTupleAndKeywords(positional, keywords, "O|p:Stream", names, &name, &in_order))
        return NULL;
    name = plain_name(name, &bytes);
    struct stream *self = name ? PyObject_New(struct stream, type) : NULL;
    if (!self) {
        Py_XDECREF(name);
        return NULL;
    }
    self->interned = opscope_intern_stream(bytes, in_order ? OPSCOPE_IN_ORDER : OPSCOPE_ANY_ORDER);
    self->in_order = in_order;
    self->name = name;
    return (PyObject *)self;
}

static void stream_dealloc(PyObject *object)
{
    Py_DECREF(((struct stream *)object)->name);
    free_instance(object);
}

static PyObject *stream_reduce(PyObject *object, PyObject *Py_UNUSED(none))
{
    const struct stream *self = (struct stream *)object;
    return Py_BuildValue("O(OO)", stream_type, self->name, self->in_order ? Py_True : Py_False);
}

static PyObject *stream_repr(PyObject *object)
{
    return PyUnicode_FromFormat("<opscope.Stream %R>", ((struct stream *)object)->name);
}

static opscope_name interned_stream(PyObject *stream)
{
    return stream == Py_None ? 0 : ((struct stream *)stream)->interned;
}

/* ---- Lists of jobs ---- */

static bool handle_of(PyObject *job, opscope_job *handle)
{
    if (job != Py_None && !Py_IS_TYPE(job, job_type)) {
        PyErr_Format(PyExc_TypeError, "expected an opscope.Job, not %R", Py_TYPE(job));
        return false;
    }
    *handle = job == Py_None ? (opscope_job){{0}} : ((struct job *)job)->handle;
    return true;
}

bool job_list_fill(struct job_list *list, PyObject *jobs)
{
    list->jobs = &list->only;
    list->count = 1;
    if (jobs == Py_None || Py_IS_TYPE(jobs, job_type))
        return handle_of(jobs, &list->only);
    PyObject *items = PySequence_Tuple(jobs);
    if (!items)
        return false;
    list->count = (size_t)PyTuple_Size(items);
    if (list->count > 1)
        list->jobs = PyMem_Calloc(list->count, sizeof *list->jobs);
    bool filled = list->jobs != NULL;
    if (!filled)
        PyErr_NoMemory();
    for (size_t i = 0; filled && i < list->count; i++)
        filled = handle_of(PyTuple_GetItem(items, (Py_ssize_t)i), &list->jobs[i]);
    Py_DECREF(items);
    return filled;
}

void job_list_release(struct job_list *list)
{
    if (list->jobs != &list->only)
        PyMem_Free(list->jobs);
}

/* ---- Jobs ---- */

static void job_dealloc(PyObject *object)
{
    struct job *self = (struct job *)object;
    Py_XDECREF(self->name);
    Py_XDECREF(self->category);
    Py_DECREF(self->stream);
    free_instance(object);
}

/* All but its handle and time. */
static struct job *job_create(PyObject *name, PyObject *category, PyObject *stream)
{
    if (stream != Py_None && !Py_IS_TYPE(stream, stream_type)) {
        PyErr_Format(PyExc_TypeError, "expected an opscope.Stream, not %R", Py_TYPE(stream));
        return NULL;
    }
    struct job *self = PyObject_New(struct job, job_type);
    if (!self)
        return NULL;
    const char *name_bytes, *category_bytes;
    self->stream = Py_NewRef(stream);
    self->name = plain_name(name, &name_bytes);
    self->category = self->name ? plain_name(category, &category_bytes) : NULL;
    if (!self->category) {
        Py_DECREF(self);
        return NULL;
    }
    self->interned = opscope_intern(category_bytes, name_bytes);
    return self;
}

static PyObject *submit(PyObject *Py_UNUSED(module), PyObject *positional, PyObject *keywords)
{
    static char *names[] = {"name", "category", "stream", "after", NULL};
    PyObject *name, *category = default_category, *stream = Py_None, *after = Py_None;
    if (!PyArg_ParseTupleAndKeywords(positional, keywords, "O|O$OO:submit", names, &name, &category,
                                     &stream, &after))
        return NULL;
    struct job_list list = {0};
    bool is_listed = after == Py_None || job_list_fill(&list, after);
    struct job *self = is_listed ? job_create(name, category, stream) : NULL;
    if (self) {
        bool is_recorded = opscope_enabled(self->interned);
        if (is_recorded)
            thread_name_ensure();
        self->handle =
            opscope_job_submit(self->interned, interned_stream(stream), list.jobs, list.count);
        self->submitted_ns = is_recorded ? opscope_now_ns() : 0;
    }
    job_list_release(&list);
    return (PyObject *)self;
}

static PyObject *restore_job(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *name, *category, *stream;
    unsigned long long id;
    long long submitted_ns;
    if (!PyArg_ParseTuple(args, "OOOKL", &name, &category, &stream, &id, &submitted_ns))
        return NULL;
    struct job *self = job_create(name, category, stream);
    if (self) {
        self->submitted_ns = submitted_ns;
        self->handle =
            opscope_adapter_job(id, self->interned, interned_stream(stream), submitted_ns);
    }
    return (PyObject *)self;
}

static PyObject *job_reduce(PyObject *object, PyObject *Py_UNUSED(none))
{
    const struct job *self = (struct job *)object;
    PyObject *module = PyImport_ImportModule("opscope._native");
    PyObject *restore = module ? PyObject_GetAttrString(module, "restore_job") : NULL;
    Py_XDECREF(module);
    if (!restore)
        return NULL;
    return Py_BuildValue("N(OOOKL)", restore, self->name, self->category, self->stream,
                         (unsigned long long)opscope_adapter_job_id(self->handle),
                         (long long)self->submitted_ns);
}

static PyObject *job_repr(PyObject *object)
{
    const struct job *self = (struct job *)object;
    return PyUnicode_FromFormat("<opscope.Job %R, id %llu>", self->name,
                                (unsigned long long)opscope_adapter_job_id(self->handle));
}

static PyObject *job_depend_on(PyObject *object, PyObject *other)
{
    const struct job *self = (struct job *)object;
    opscope_job on;
    if (!handle_of(other, &on))
        return NULL;
    if (opscope_enabled(self->interned))
        thread_name_ensure();
    opscope_job_depend(self->handle, on);
    Py_RETURN_NONE;
}

static PyObject *job_report(PyObject *object, PyObject *positional, PyObject *keywords)
{
    static char *names[] = {"start_ns", "end_ns", NULL};
    long long start_ns, end_ns;
    if (!PyArg_ParseTupleAndKeywords(positional, keywords, "LL:report", names, &start_ns, &end_ns))
        return NULL;
    opscope_job_report(((struct job *)object)->handle, start_ns, end_ns);
    Py_RETURN_NONE;
}

static PyMethodDef stream_methods[] = {
    {"__reduce__", stream_reduce, METH_NOARGS, NULL},
    {0},
};

static PyType_Slot stream_slots[] = {
    {Py_tp_doc, "Stream(name, in_order=True)\n--\n\n"
                "A queue of jobs. Its name is its identity within the process.\n\n"
                "In order, it runs one job at a time, so the job ahead can be blamed. Otherwise\n"
                "it is a pool of workers."},
    {Py_tp_new, stream_new},
    {Py_tp_dealloc, stream_dealloc},
    {Py_tp_repr, stream_repr},
    {Py_tp_methods, stream_methods},
    {0, NULL},
};

static PyType_Spec stream_spec = {
    .name = "opscope.Stream",
    .basicsize = sizeof(struct stream),
    .flags = Py_TPFLAGS_DEFAULT,
    .slots = stream_slots,
};

static PyMethodDef job_methods[] = {
    {"__reduce__", job_reduce, METH_NOARGS, NULL},
    {"run", AS_METHOD(job_run), METH_VARARGS | METH_KEYWORDS,
     "run($self, /, **args)\n--\n\nReturn the span in which the job runs, on any thread."},
    {"report", AS_METHOD(job_report), METH_VARARGS | METH_KEYWORDS,
     "report($self, /, start_ns, end_ns)\n--\n\n"
     "In place of run(): the job has run on its stream, at these times of time.monotonic_ns()."},
    {"depend_on", job_depend_on, METH_O,
     "depend_on($self, job, /)\n--\n\nAdd a dependency that was learnt after the submission."},
    {0},
};

static PyType_Slot job_slots[] = {
    {Py_tp_doc, "Work that was handed over to be done later, as opscope.submit() returns it.\n\n"
                "It can be pickled, to run in another process."},
    {Py_tp_dealloc, job_dealloc},
    {Py_tp_repr, job_repr},
    {Py_tp_methods, job_methods},
    {0, NULL},
};

static PyType_Spec job_spec = {
    .name = "opscope.Job",
    .basicsize = sizeof(struct job),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = job_slots,
};

static PyMethodDef functions[] = {
    {"submit", AS_METHOD(submit), METH_VARARGS | METH_KEYWORDS,
     "submit(name, category='user', *, stream=None, after=None)\n--\n\n"
     "Record that a job is being queued, and return it. Call this before it can start.\n\n"
     "`after` is a job, or several, that must end first."},
    {"restore_job", restore_job, METH_VARARGS, NULL},
    {0},
};

int job_add(PyObject *module)
{
    default_category = PyUnicode_InternFromString("user");
    stream_type = default_category ? (PyTypeObject *)PyType_FromSpec(&stream_spec) : NULL;
    job_type = stream_type ? (PyTypeObject *)PyType_FromSpec(&job_spec) : NULL;
    if (!job_type || PyModule_AddType(module, stream_type) < 0 ||
        PyModule_AddType(module, job_type) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
