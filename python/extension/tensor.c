/* The type `Tensor`, which owns a sard_tensor, and the functions that make one. */
#include "core.h"

PyTypeObject *tensor_type;

PyObject *tensor_adopt(sard_tensor *handle, PyObject *owner, bool read_only) {
    tensor_object *self = PyObject_New(tensor_object, tensor_type);
    if (!self) {
        sard_tensor_release(handle);
        return NULL;
    }
    self->handle = handle;
    self->owner = Py_XNewRef(owner);
    self->read_only = read_only;
    self->is_cache = false;
    return (PyObject *)self;
}

int tensor_detach(tensor_object *self) {
    if (!self->is_cache)
        return 0;
    sard_tensor *dense = NULL;
    sard_error error;
    sard_status status =
        sard_tensor_convert(self->handle, sard_tensor_type(self->handle), &dense, &error);
    if (status != SARD_OK) {
        raise_status(status, error.message);
        return -1;
    }
    /* A run on another thread may be reading the old handle, so this Tensor keeps that alive. */
    tensor_object *keeper = (tensor_object *)tensor_adopt(dense, NULL, false);
    if (!keeper)
        return -1;
    keeper->handle = self->handle;
    self->handle = dense;
    self->owner = (PyObject *)keeper;
    self->is_cache = false;
    return 0;
}

static void tensor_destroy(PyObject *object) {
    tensor_object *self = (tensor_object *)object;
    sard_tensor_release(self->handle);
    Py_XDECREF(self->owner);
    free_instance(object);
}

static sard_tensor *handle_of(PyObject *object) {
    return ((tensor_object *)object)->handle;
}

static PyObject *get_kind(PyObject *self, void *unused) {
    (void)unused;
    return PyLong_FromLong(sard_tensor_kind(handle_of(self)));
}

static PyObject *get_element_type(PyObject *self, void *unused) {
    (void)unused;
    return PyLong_FromLong(sard_tensor_type(handle_of(self)));
}

static PyObject *get_shape(PyObject *self, void *unused) {
    (void)unused;
    const sard_tensor *handle = handle_of(self);
    int rank = sard_tensor_kind(handle) == SARD_KIND_TENSOR ? sard_tensor_rank(handle) : 0;
    PyObject *shape = PyList_New(rank);
    for (int axis = 0; shape && axis < rank; axis++) {
        PyObject *size = PyLong_FromLongLong(sard_tensor_shape(handle)[axis]);
        if (!size || PyList_SetItem(shape, axis, size) < 0)
            Py_CLEAR(shape);
    }
    return shape;
}

static PyObject *get_address(PyObject *self, void *unused) {
    (void)unused;
    if (tensor_detach((tensor_object *)self) < 0)
        return NULL;
    return PyLong_FromVoidPtr(sard_tensor_data(handle_of(self)));
}

static PyObject *get_read_only(PyObject *self, void *unused) {
    (void)unused;
    return PyBool_FromLong(((tensor_object *)self)->read_only);
}

static PyObject *get_device(PyObject *self, void *unused) {
    (void)unused;
    int number;
    const char *provider = sard_tensor_device(handle_of(self), &number);
    return Py_BuildValue("si", provider, number);
}

static PyObject *adopt_or_raise(sard_status status, sard_tensor *handle, const sard_error *error) {
    return status == SARD_OK ? tensor_adopt(handle, NULL, false)
                             : raise_status(status, error->message);
}

static PyObject *tensor_to_python(PyObject *self, PyObject *unused) {
    if (tensor_detach((tensor_object *)self) < 0)
        return NULL;
    const sard_tensor *handle = handle_of(self);
    if (strcmp(sard_tensor_device(handle, NULL), "cpu") == 0)
        return handle_to_python(handle, (tensor_object *)self);
    sard_tensor *copy = NULL;
    sard_error error;
    PyThreadState *thread = PyEval_SaveThread();
    sard_status status = sard_tensor_convert(handle, sard_tensor_type(handle), &copy, &error);
    PyEval_RestoreThread(thread);
    PyObject *on_host = adopt_or_raise(status, copy, &error);
    PyObject *array = on_host ? tensor_to_python(on_host, unused) : NULL;
    Py_XDECREF(on_host);
    return array;
}

static PyObject *copy_from(PyObject *self, PyObject *source) {
    if (!Py_IS_TYPE(source, tensor_type))
        return PyErr_Format(PyExc_TypeError, "expected a Tensor, not %R", Py_TYPE(source));
    sard_error error;
    PyThreadState *thread = PyEval_SaveThread();
    sard_status status = sard_tensor_copy(handle_of(self), handle_of(source), &error);
    PyEval_RestoreThread(thread);
    return status == SARD_OK ? Py_NewRef(Py_None) : raise_status(status, error.message);
}

static PyGetSetDef tensor_properties[] = {
    {"kind", get_kind},
    {"element_type", get_element_type},
    {"shape", get_shape},
    {"address", get_address},
    {"read_only", get_read_only},
    {"device", get_device},
    {NULL},
};

static PyMethodDef tensor_methods[] = {
    {"to_python", tensor_to_python, METH_NOARGS, "An array, list, dict or None."},
    {"copy_from", copy_from, METH_O, "Overwrites the elements, on any device."},
    {"to_dlpack", tensor_to_dlpack, METH_NOARGS, "A DLPack capsule over the same memory."},
    {NULL},
};

static PyType_Slot tensor_slots[] = {
    {Py_tp_dealloc, (void *)tensor_destroy},
    {Py_tp_getset, tensor_properties},
    {Py_tp_methods, tensor_methods},
    {0, NULL},
};

PyType_Spec tensor_spec = {
    .name = "sard._core.Tensor",
    .basicsize = sizeof(tensor_object),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = tensor_slots,
};

static PyObject *from_array(PyObject *module, PyObject *array) {
    (void)module;
    if (!is_array(array))
        return PyErr_Format(PyExc_TypeError, "expected a numpy array, not %R", Py_TYPE(array));
    PyObject *owner;
    bool read_only;
    sard_tensor *handle = array_to_handle(array, NULL, &owner, &read_only);
    PyObject *result = handle ? tensor_adopt(handle, owner, read_only) : NULL;
    Py_XDECREF(owner);
    return result;
}

int64_t *read_shape(PyObject *tuple, int *rank) {
    *rank = (int)PyTuple_Size(tuple);
    int64_t *shape = PyMem_Calloc((size_t)*rank, sizeof *shape);
    if (!shape)
        return (int64_t *)PyErr_NoMemory();
    for (int axis = 0; axis < *rank; axis++) {
        shape[axis] = PyLong_AsLongLong(PyTuple_GetItem(tuple, axis));
        if (shape[axis] == -1 && PyErr_Occurred()) {
            PyMem_Free(shape);
            return NULL;
        }
    }
    return shape;
}

static PyObject *create(PyObject *module, PyObject *arguments) {
    (void)module;
    const char *provider;
    int number, type, rank;
    PyObject *sizes;
    unsigned long long address = 0;
    if (!PyArg_ParseTuple(arguments, "(si)iO!|K", &provider, &number, &type, &PyTuple_Type, &sizes,
                          &address))
        return NULL;
    int64_t *shape = read_shape(sizes, &rank);
    if (!shape)
        return NULL;
    sard_tensor *handle = NULL;
    sard_error error;
    PyThreadState *thread = PyEval_SaveThread();
    sard_status status = sard_tensor_create_on(provider, number, (sard_type)type, rank, shape,
                                               (const void *)(uintptr_t)address, &handle, &error);
    PyEval_RestoreThread(thread);
    PyMem_Free(shape);
    return adopt_or_raise(status, handle, &error);
}

static PyObject *wait_for_device(PyObject *module, PyObject *arguments) {
    (void)module;
    const char *provider;
    int number;
    if (!PyArg_ParseTuple(arguments, "si", &provider, &number))
        return NULL;
    sard_error error;
    PyThreadState *thread = PyEval_SaveThread();
    sard_status status = sard_device_wait(provider, number, &error);
    PyEval_RestoreThread(thread);
    return status == SARD_OK ? Py_NewRef(Py_None) : raise_status(status, error.message);
}

static PyObject *from_address(PyObject *module, PyObject *arguments) {
    (void)module;
    const char *provider;
    int number, type, rank, read_only = 0;
    PyObject *sizes, *address, *owner = NULL, *steps = NULL;
    if (!PyArg_ParseTuple(arguments, "(si)iO!O|OpO!", &provider, &number, &type, &PyTuple_Type,
                          &sizes, &address, &owner, &read_only, &PyTuple_Type, &steps))
        return NULL;
    if (steps && PyTuple_Size(steps) != PyTuple_Size(sizes))
        return raise_status(SARD_INVALID_ARGUMENT, "each axis needs one stride");
    if (type == SARD_STRING)
        return raise_status(SARD_INVALID_ARGUMENT, "strings cannot be given as raw memory");
    void *data = PyLong_AsVoidPtr(address);
    int64_t *shape = PyErr_Occurred() ? NULL : read_shape(sizes, &rank);
    int64_t *strides = shape && steps ? read_shape(steps, &rank) : NULL;
    if (PyErr_Occurred()) {
        PyMem_Free(shape);
        return NULL;
    }
    sard_tensor *handle = NULL;
    sard_error error;
    sard_status status = sard_tensor_wrap_on(provider, number, (sard_type)type, rank, shape,
                                             strides, data, &handle, &error);
    PyMem_Free(shape);
    PyMem_Free(strides);
    return status == SARD_OK ? tensor_adopt(handle, owner, read_only)
                             : raise_status(status, error.message);
}

static PyObject *from_items(PyObject *module, PyObject *arguments) {
    (void)module;
    int type;
    PyObject *items;
    if (!PyArg_ParseTuple(arguments, "iO!", &type, &PyTuple_Type, &items))
        return NULL;
    Py_ssize_t count = PyTuple_Size(items);
    for (Py_ssize_t i = 0; i < count; i++)
        if (!Py_IS_TYPE(PyTuple_GetItem(items, i), tensor_type))
            return PyErr_Format(PyExc_TypeError, "item %zd is not a Tensor", i);
    const sard_tensor **handles = PyMem_Calloc((size_t)count, sizeof(sard_tensor *));
    if (!handles)
        return PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < count; i++)
        handles[i] = handle_of(PyTuple_GetItem(items, i));
    sard_tensor *handle = NULL;
    sard_error error;
    sard_status status =
        sard_tensor_create_sequence((sard_type)type, handles, (size_t)count, &handle, &error);
    PyMem_Free((void *)handles);
    return status == SARD_OK ? tensor_adopt(handle, items, true)
                             : raise_status(status, error.message);
}

static PyObject *from_columns(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *keys, *values;
    if (!PyArg_ParseTuple(arguments, "O!O!", tensor_type, &keys, tensor_type, &values))
        return NULL;
    sard_tensor *handle = NULL;
    sard_error error;
    sard_status status =
        sard_tensor_create_map(handle_of(keys), handle_of(values), &handle, &error);
    return status == SARD_OK ? tensor_adopt(handle, arguments, true)
                             : raise_status(status, error.message);
}

PyMethodDef tensor_functions[] = {
    {"tensor_from_array", from_array, METH_O, "Shares the array's memory where it can."},
    {"tensor_from_address", from_address, METH_VARARGS, "A view of raw memory."},
    {"tensor_from_dlpack", tensor_from_dlpack, METH_O, "Consumes a DLPack capsule."},
    {"tensor_create", create, METH_VARARGS, "Zeros, or a copy of dense memory on the host."},
    {"wait_for_device", wait_for_device, METH_VARARGS, "As sard_device_wait."},
    {"sequence_from_items", from_items, METH_VARARGS, "A sequence over a tuple of Tensors."},
    {"map_from_columns", from_columns, METH_VARARGS, "A map over its keys and its values."},
    {NULL},
};
