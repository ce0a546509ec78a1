/* The type `Model`: a loaded model and its ports, which are its inputs and outputs. */
#include "core.h"

#include <structmember.h>

PyTypeObject *model_type;

/* A size, the name of a size that varies, or None. */
static PyObject *axis_to_python(const sard_port *port, int axis) {
    if (port->shape[axis] >= 0)
        return PyLong_FromLongLong(port->shape[axis]);
    const char *name = port->axis_names ? port->axis_names[axis] : NULL;
    return name ? decode_text(name, strlen(name)) : Py_NewRef(Py_None);
}

static PyObject *shape_to_python(const sard_port *port) {
    if (port->rank < 0)
        Py_RETURN_NONE;
    PyObject *shape = PyTuple_New(port->rank);
    for (int axis = 0; shape && axis < port->rank; axis++) {
        PyObject *size = axis_to_python(port, axis);
        if (!size || PyTuple_SetItem(shape, axis, size) < 0)
            Py_CLEAR(shape);
    }
    return shape;
}

/* The arguments are the fields of sard._ports.Port, in order. */
static PyObject *port_to_python(const sard_port *port, PyObject *port_class) {
    return PyObject_CallFunction(
        port_class, "NsiiNNNN", decode_text(port->name, strlen(port->name)), port->type_text,
        (int)port->kind, (int)port->type, shape_to_python(port), PyBool_FromLong(port->is_optional),
        PyBool_FromLong(port->has_default), PyBool_FromLong(port->is_unused));
}

typedef const sard_port *port_getter(const sard_model *model, size_t index);

/* Returns a tuple of the ports, and enters their names in `indices`. */
static PyObject *read_ports(const sard_model *model, port_getter *get, size_t count,
                            PyObject *port_class, PyObject *indices) {
    PyObject *ports = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; ports && i < count; i++) {
        const sard_port *port = get(model, i);
        PyObject *entry = port_to_python(port, port_class);
        PyObject *name = entry ? decode_text(port->name, strlen(port->name)) : NULL;
        PyObject *index = name ? PyLong_FromSize_t(i) : NULL;
        if (!index || PyDict_SetItem(indices, name, index) < 0 ||
            PyTuple_SetItem(ports, (Py_ssize_t)i, Py_NewRef(entry)) < 0)
            Py_CLEAR(ports);
        Py_XDECREF(entry);
        Py_XDECREF(name);
        Py_XDECREF(index);
    }
    return ports;
}

static int model_fill(model_object *self, PyObject *port_class) {
    sard_error error;
    sard_status status = sard_pool_create(self->handle, &self->contexts, &error);
    /* Returned arrays must not share memory, so only a run that returns Tensors grows caches. */
    if (status == SARD_OK)
        status = sard_pool_set(self->contexts, "grow_caches", "0", &error);
    if (status != SARD_OK) {
        raise_status(status, error.message);
        return -1;
    }
    self->input_count = sard_model_input_count(self->handle);
    self->output_count = sard_model_output_count(self->handle);
    self->input_indices = PyDict_New();
    self->output_indices = PyDict_New();
    if (!self->input_indices || !self->output_indices)
        return -1;
    self->inputs = read_ports(self->handle, sard_model_input, self->input_count, port_class,
                              self->input_indices);
    if (!self->inputs)
        return -1;
    self->outputs = read_ports(self->handle, sard_model_inferred_output, self->output_count,
                               port_class, self->output_indices);
    return self->outputs ? 0 : -1;
}

static PyObject *model_create(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    (void)keywords;
    PyObject *bytes, *settings, *port_class, *convert;
    int is_path;
    if (!PyArg_ParseTuple(arguments, "SpO!OO", &bytes, &is_path, &PyDict_Type, &settings,
                          &port_class, &convert))
        return NULL;
    model_object *self = (model_object *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    self->convert = Py_NewRef(convert);
    self->fallbacks = PyList_New(0);
    if (!self->fallbacks || load_or_build(bytes, is_path, settings, NULL, NULL, self) < 0 ||
        model_fill(self, port_class) < 0)
        Py_CLEAR(self);
    return (PyObject *)self;
}

static void model_destroy(PyObject *object) {
    model_object *self = (model_object *)object;
    sard_pool_release(self->contexts);
    sard_model_release(self->handle);
    Py_XDECREF(self->input_indices);
    Py_XDECREF(self->output_indices);
    Py_XDECREF(self->inputs);
    Py_XDECREF(self->outputs);
    Py_XDECREF(self->convert);
    Py_XDECREF(self->fallbacks);
    free_instance(object);
}

static PyObject *model_describe(PyObject *self, PyObject *unused) {
    (void)unused;
    char *json = NULL;
    sard_error error;
    sard_status status = sard_model_describe(((model_object *)self)->handle, &json, &error);
    return take_json(status, json, &error);
}

static PyObject *model_files(PyObject *self, PyObject *unused) {
    (void)unused;
    PyObject *paths = PyList_New(0);
    const char *path;
    for (size_t i = 0; paths && (path = sard_model_file(((model_object *)self)->handle, i)); i++) {
        PyObject *text = PyUnicode_DecodeFSDefault(path);
        if (!text || PyList_Append(paths, text) < 0)
            Py_CLEAR(paths);
        Py_XDECREF(text);
    }
    return paths;
}

static PyObject *model_find_change(PyObject *self, PyObject *unused) {
    (void)unused;
    sard_error error;
    if (sard_model_check_files(((model_object *)self)->handle, &error) == SARD_OK)
        Py_RETURN_NONE;
    return decode_text(error.message, strlen(error.message));
}

static PyObject *model_device(PyObject *self, PyObject *unused) {
    (void)unused;
    int number = 0;
    const char *name = sard_model_provider(((model_object *)self)->handle, &number);
    return Py_BuildValue("si", name, number);
}

static PyObject *model_rows(PyObject *self, PyObject *unused) {
    (void)unused;
    const char *reason = NULL;
    sard_rows rows = sard_model_rows(((model_object *)self)->handle, &reason);
    return Py_BuildValue("NN", PyBool_FromLong(rows == SARD_ROWS_INDEPENDENT),
                         decode_text(reason, strlen(reason)));
}

static PyObject *model_configure(PyObject *self, PyObject *arguments) {
    const char *name, *text;
    if (!PyArg_ParseTuple(arguments, "ss", &name, &text))
        return NULL;
    sard_error error;
    sard_status status = sard_pool_set(((model_object *)self)->contexts, name, text, &error);
    return status == SARD_OK ? Py_NewRef(Py_None) : raise_status(status, error.message);
}

static PyObject *model_take_profile(PyObject *self, PyObject *unused) {
    (void)unused;
    char *json = NULL;
    sard_error error;
    sard_status status = sard_pool_profile(((model_object *)self)->contexts, &json, &error);
    return take_json(status, json, &error);
}

static PyMethodDef model_methods[] = {
    {"run", (PyCFunction)(void (*)(void))model_run, METH_FASTCALL, "Returns Python values."},
    {"run_tensors", (PyCFunction)(void (*)(void))model_run_tensors, METH_FASTCALL,
     "Returns Tensors, and writes into those that are bound."},
    {"output_shapes", model_output_shapes_to_python, METH_O, "As sard_model_output_shapes."},
    {"shape_inputs", model_shape_inputs, METH_NOARGS, "For each input, whether it is one."},
    {"describe", model_describe, METH_NOARGS, "The JSON text of sard_model_describe."},
    {"device", model_device, METH_NOARGS, "The provider that was chosen, and its device's number."},
    {"rows", model_rows, METH_NOARGS, "Whether the rows are proved independent, and if not, why."},
    {"configure", model_configure, METH_VARARGS, "Changes an option of later runs."},
    {"take_profile", model_take_profile, METH_NOARGS, "The trace of the runs that have ended."},
    {"files", model_files, METH_NOARGS, "The paths of the files that it was read from."},
    {"find_change", model_find_change, METH_NOARGS, "Says which file has changed, or gives None."},
    {NULL},
};

static PyMemberDef model_members[] = {
    {"inputs", T_OBJECT_EX, offsetof(model_object, inputs), READONLY},
    {"fallbacks", T_OBJECT_EX, offsetof(model_object, fallbacks), READONLY},
    {"outputs", T_OBJECT_EX, offsetof(model_object, outputs), READONLY},
    {NULL},
};

static PyType_Slot model_slots[] = {
    {Py_tp_new, (void *)model_create},
    {Py_tp_dealloc, (void *)model_destroy},
    {Py_tp_methods, model_methods},
    {Py_tp_members, model_members},
    {0, NULL},
};

PyType_Spec model_spec = {
    .name = "sard._core.Model",
    .basicsize = sizeof(model_object),
    .flags = Py_TPFLAGS_DEFAULT,
    .slots = model_slots,
};
