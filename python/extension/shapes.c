/* The shapes that a model's outputs will have. */
#include "core.h"

PyObject *model_shape_inputs(PyObject *self, PyObject *unused) {
    (void)unused;
    const model_object *model = (model_object *)self;
    PyObject *flags = PyList_New((Py_ssize_t)model->input_count);
    for (size_t i = 0; flags && i < model->input_count; i++)
        PyList_SetItem(flags, (Py_ssize_t)i,
                       PyBool_FromLong(sard_model_is_shape_input(model->handle, i)));
    return flags;
}

static bool is_dense(const sard_tensor *handle) {
    int64_t expected = 1;
    for (int axis = sard_tensor_rank(handle); axis-- > 0;
         expected *= sard_tensor_shape(handle)[axis])
        if (sard_tensor_shape(handle)[axis] > 1 && sard_tensor_strides(handle)[axis] != expected)
            return false;
    return true;
}

static int read_known(const sard_port *port, PyObject *given, sard_shape *known) {
    if (PyTuple_Check(given))
        return (known->sizes = read_shape(given, &known->rank)) ? 0 : -1;
    const sard_tensor *handle =
        Py_IS_TYPE(given, tensor_type) ? ((tensor_object *)given)->handle : NULL;
    if (!handle || sard_tensor_kind(handle) != SARD_KIND_TENSOR ||
        sard_tensor_type(handle) != port->type || !is_dense(handle) ||
        strcmp(sard_tensor_device(handle, NULL), "cpu") != 0) {
        PyErr_Format(PyExc_TypeError, "input '%s' needs a tuple, or a dense %s Tensor on the host",
                     port->name, sard_type_name(port->type));
        return -1;
    }
    *known = (sard_shape){.rank = sard_tensor_rank(handle),
                          .sizes = sard_tensor_shape(handle),
                          .contents = sard_tensor_data(handle)};
    return 0;
}

static PyObject *sizes_to_python(const sard_tensor *sizes) {
    if (!sizes)
        Py_RETURN_NONE;
    PyObject *shape = PyTuple_New((Py_ssize_t)sard_tensor_count(sizes));
    for (Py_ssize_t axis = 0; shape && axis < PyTuple_Size(shape); axis++) {
        PyObject *size = PyLong_FromLongLong(((const int64_t *)sard_tensor_data(sizes))[axis]);
        if (!size || PyTuple_SetItem(shape, axis, size) < 0)
            Py_CLEAR(shape);
    }
    return shape;
}

static PyObject *infer(const model_object *model, PyObject *given, sard_shape *inputs,
                       sard_tensor **outputs) {
    for (size_t i = 0; i < model->input_count; i++) {
        PyObject *item =
            i < (size_t)PyTuple_Size(given) ? PyTuple_GetItem(given, (Py_ssize_t)i) : Py_None;
        inputs[i].rank = -1;
        if (item != Py_None && read_known(sard_model_input(model->handle, i), item, &inputs[i]) < 0)
            return NULL;
    }
    sard_error error;
    sard_status status = sard_model_output_shapes(model->handle, inputs, model->input_count,
                                                  outputs, model->output_count, &error);
    if (status != SARD_OK)
        return raise_status(status, error.message);
    PyObject *shapes = PyList_New((Py_ssize_t)model->output_count);
    for (size_t i = 0; i < model->output_count; i++) {
        PyObject *shape = shapes ? sizes_to_python(outputs[i]) : NULL;
        if (!shape || PyList_SetItem(shapes, (Py_ssize_t)i, shape) < 0)
            Py_CLEAR(shapes);
        sard_tensor_release(outputs[i]);
    }
    return shapes;
}

PyObject *model_output_shapes_to_python(PyObject *self, PyObject *given) {
    const model_object *model = (model_object *)self;
    if (!PyTuple_Check(given) || (size_t)PyTuple_Size(given) > model->input_count)
        return PyErr_Format(PyExc_TypeError, "expected a tuple of at most %zu inputs",
                            model->input_count);
    sard_shape *inputs = PyMem_Calloc(model->input_count, sizeof *inputs);
    sard_tensor **outputs =
        (sard_tensor **)PyMem_Calloc(model->output_count, sizeof(sard_tensor *));
    PyObject *shapes = inputs && outputs ? infer(model, given, inputs, outputs) : PyErr_NoMemory();
    for (Py_ssize_t i = 0; inputs && i < PyTuple_Size(given); i++)
        if (PyTuple_Check(PyTuple_GetItem(given, i)))
            PyMem_Free((void *)inputs[i].sizes);
    PyMem_Free(inputs);
    PyMem_Free((void *)outputs);
    return shapes;
}
