/* The type `Context`: runs on the caller's own memory, and on CUDA on the caller's stream. */
#include "core.h"

typedef struct {
    PyObject base;
    sard_context *handle;
    size_t input_count, output_count;
    bool is_busy; /* a call has released the GIL */
} context_object;

static PyObject *context_create(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    (void)keywords;
    model_object *model;
    if (!PyArg_ParseTuple(arguments, "O!", model_type, &model))
        return NULL;
    context_object *self = (context_object *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    self->input_count = model->input_count;
    self->output_count = model->output_count;
    sard_error error;
    sard_status status = sard_context_create(model->handle, &self->handle, &error);
    if (status == SARD_OK)
        status = sard_context_set(self->handle, "grow_caches", "0", &error);
    for (size_t i = 0; status == SARD_OK && i < self->output_count; i++)
        status = sard_context_keep_on_device(self->handle, i, 1, &error);
    if (status == SARD_OK)
        return (PyObject *)self;
    Py_DECREF(self);
    return raise_status(status, error.message);
}

/* Releasing waits for queued runs, which may follow work that needs the GIL. */
static void context_destroy(PyObject *object) {
    PyThreadState *thread = PyEval_SaveThread();
    sard_context_release(((context_object *)object)->handle);
    PyEval_RestoreThread(thread);
    free_instance(object);
}

static int claim(context_object *self) {
    if (self->is_busy) {
        raise_status(SARD_INVALID_ARGUMENT, "another thread is using this context");
        return -1;
    }
    self->is_busy = true;
    return 0;
}

static int read_handles(PyObject *tuple, bool are_written, sard_tensor **handles) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(tuple); i++) {
        PyObject *item = PyTuple_GetItem(tuple, i);
        if (item == Py_None)
            continue;
        if (!Py_IS_TYPE(item, tensor_type) || (are_written && ((tensor_object *)item)->read_only)) {
            PyErr_Format(PyExc_TypeError, "item %zd is not a Tensor that suits, nor None", i);
            return -1;
        }
        if (are_written && tensor_detach((tensor_object *)item) < 0)
            return -1;
        handles[i] = ((tensor_object *)item)->handle;
    }
    return 0;
}

static int execute(context_object *self, sard_tensor **handles, PyObject *stream) {
    void *cuda_stream = stream == Py_None ? NULL : PyLong_AsVoidPtr(stream);
    run_watch watch;
    if (PyErr_Occurred() || run_watch_start(&watch, Py_None) < 0 || claim(self) < 0)
        return -1;
    sard_context_set_cancel(self->handle, run_watch_poll, &watch);
    const sard_tensor *const *inputs = (const sard_tensor *const *)handles;
    sard_tensor **outputs = handles + self->input_count;
    sard_error error;
    watch.thread = PyEval_SaveThread();
    sard_status status =
        stream == Py_None
            ? sard_run(self->handle, inputs, self->input_count, outputs, self->output_count, &error)
            : sard_enqueue(self->handle, inputs, self->input_count, outputs, self->output_count,
                           cuda_stream, &error);
    PyEval_RestoreThread(watch.thread);
    self->is_busy = false;
    if (status != SARD_OK && !watch.interrupted)
        raise_status(status, error.message);
    return status == SARD_OK ? 0 : -1;
}

/* Takes over the new handles, also on failure. */
static PyObject *collect_outputs(PyObject *bound, sard_tensor **handles) {
    PyObject *results = PyList_New(PyTuple_Size(bound));
    for (Py_ssize_t i = 0; i < PyTuple_Size(bound); i++) {
        PyObject *given = PyTuple_GetItem(bound, i);
        PyObject *result =
            given == Py_None ? tensor_adopt(handles[i], NULL, false) : Py_NewRef(given);
        if (!results)
            Py_XDECREF(result);
        else if (!result || PyList_SetItem(results, i, result) < 0)
            Py_CLEAR(results);
    }
    return results;
}

static PyObject *context_run(PyObject *object, PyObject *arguments) {
    context_object *self = (context_object *)object;
    PyObject *inputs, *outputs, *stream;
    if (!PyArg_ParseTuple(arguments, "O!O!O", &PyTuple_Type, &inputs, &PyTuple_Type, &outputs,
                          &stream))
        return NULL;
    if ((size_t)PyTuple_Size(inputs) > self->input_count ||
        (size_t)PyTuple_Size(outputs) != self->output_count)
        return PyErr_Format(PyExc_ValueError, "the model has %zu inputs and %zu outputs",
                            self->input_count, self->output_count);
    sard_tensor **handles =
        (sard_tensor **)PyMem_Calloc(self->input_count + self->output_count, sizeof(sard_tensor *));
    if (!handles)
        return PyErr_NoMemory();
    PyObject *results = NULL;
    if (read_handles(inputs, false, handles) == 0 &&
        read_handles(outputs, true, handles + self->input_count) == 0 &&
        execute(self, handles, stream) == 0)
        results = collect_outputs(outputs, handles + self->input_count);
    if (PyErr_Occurred()) /* a signal's handler may have raised just as the run ended */
        Py_CLEAR(results);
    PyMem_Free((void *)handles);
    return results;
}

static PyObject *context_wait(PyObject *object, PyObject *unused) {
    (void)unused;
    context_object *self = (context_object *)object;
    if (claim(self) < 0)
        return NULL;
    sard_error error;
    PyThreadState *thread = PyEval_SaveThread();
    sard_status status = sard_context_wait(self->handle, &error);
    PyEval_RestoreThread(thread);
    self->is_busy = false;
    return status == SARD_OK ? Py_NewRef(Py_None) : raise_status(status, error.message);
}

static PyMethodDef context_methods[] = {
    {"run", context_run, METH_VARARGS, "As sard_enqueue, or as sard_run if the stream is None."},
    {"wait", context_wait, METH_NOARGS, "As sard_context_wait."},
    {NULL},
};

static PyType_Slot context_slots[] = {
    {Py_tp_new, (void *)context_create},
    {Py_tp_dealloc, (void *)context_destroy},
    {Py_tp_methods, context_methods},
    {0, NULL},
};

PyType_Spec context_spec = {
    .name = "sard._core.Context",
    .basicsize = sizeof(context_object),
    .flags = Py_TPFLAGS_DEFAULT,
    .slots = context_slots,
};
