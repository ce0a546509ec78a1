/* Converts between numpy's arrays and Sard's tensors. Only this file uses numpy's C API. */
#include "core.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

/* numpy 2 allows 64 axes, and numpy 1 fewer. */
enum {
    TYPE_COUNT = SARD_INT2 + 1,
    MOST_AXES = 64
};

static PyArray_Descr *descriptors[TYPE_COUNT];

/* Sard's element type for each of numpy's own type numbers. ml_dtypes' types need a search. */
static sard_type builtin_types[NPY_HALF + 1];

/* Fills `descriptors` up to `last`. The types from bfloat16 on are left until they are needed,
 * because importing ml_dtypes takes several times as long as importing numpy. */
static int load_descriptors(int last) {
    if (descriptors[last])
        return 0;
    PyObject *module = PyImport_ImportModule("sard._element_types");
    if (!module)
        return -1;
    for (int type = 1; type <= last && !PyErr_Occurred(); type++)
        if (!descriptors[type])
            descriptors[type] = (PyArray_Descr *)PyObject_CallMethod(module, "dtype_of", "i", type);
    Py_DECREF(module);
    return PyErr_Occurred() ? -1 : 0;
}

int arrays_initialize(void) {
    if (_import_array() < 0 || load_descriptors(SARD_BFLOAT16 - 1) < 0)
        return -1;
    /* Types are compared by equivalence, since long and long long are two numbers for one type. */
    for (int type = 1; type < SARD_BFLOAT16; type++)
        for (int number = 0; number <= NPY_HALF; number++)
            if (PyArray_EquivTypenums(number, descriptors[type]->type_num))
                builtin_types[number] = (sard_type)type;
    return 0;
}

bool is_array(PyObject *object) {
    return PyArray_Check(object);
}

/* An exception may be set if the type is unknown. */
static sard_type element_type(PyArrayObject *array) {
    int number = PyArray_TYPE(array);
    if (number >= 0 && number <= NPY_HALF && builtin_types[number] != SARD_TYPE_UNKNOWN)
        return builtin_types[number];
    if (number == NPY_STRING || number == NPY_UNICODE || number == NPY_VSTRING)
        return SARD_STRING;
    if (load_descriptors(TYPE_COUNT - 1) < 0)
        return SARD_TYPE_UNKNOWN;
    for (int type = 1; type < TYPE_COUNT; type++)
        if (descriptors[type]->type_num == number)
            return (sard_type)type;
    return SARD_TYPE_UNKNOWN;
}

static void *refuse(const char *name, sard_status status, const char *reason) {
    if (!name)
        return raise_status(status, reason);
    char message[2 * sizeof(sard_error)];
    PyOS_snprintf(message, sizeof message, "input '%s': %s", name, reason);
    return raise_status(status, message);
}

static void *refuse_type(PyArrayObject *array, const char *name) {
    PyObject *reason = PyUnicode_FromFormat("numpy's type %S is not an ONNX element type",
                                            (PyObject *)PyArray_DESCR(array));
    const char *text = reason ? PyUnicode_AsUTF8AndSize(reason, NULL) : NULL;
    if (text)
        refuse(name, SARD_INVALID_ARGUMENT, text);
    Py_XDECREF(reason);
    return NULL;
}

static PyArrayObject *dense_array(PyArrayObject *array, sard_type type, int more_flags) {
    Py_INCREF((PyObject *)descriptors[type]);
    return (PyArrayObject *)PyArray_FromArray(
        array, descriptors[type], NPY_ARRAY_CARRAY_RO | NPY_ARRAY_ENSUREARRAY | more_flags);
}

/* As in ONNX Runtime, an element that is not text stands for its str(): pandas marks a missing
 * string with NaN. */
static PyObject *element_bytes(PyObject *element) {
    if (element && PyBytes_Check(element))
        return Py_NewRef(element);
    PyObject *text = PyObject_Str(element ? element : Py_None);
    PyObject *bytes = text ? encode_text(text) : NULL;
    Py_XDECREF(text);
    return bytes;
}

/* Replaces each element of `objects` by its bytes, and points `strings` at those. */
static int encode_strings(PyArrayObject *objects, sard_string *strings) {
    PyObject **elements = PyArray_DATA(objects);
    for (npy_intp i = 0, count = PyArray_SIZE(objects); i < count; i++) {
        PyObject *bytes = element_bytes(elements[i]);
        if (!bytes)
            return -1;
        Py_XDECREF(elements[i]);
        elements[i] = bytes;
        strings[i] = (sard_string){PyBytes_AsString(bytes), (size_t)PyBytes_Size(bytes)};
    }
    return 0;
}

static sard_tensor *copy_strings(PyArrayObject *array, const int64_t *shape, const char *name) {
    PyArrayObject *objects = dense_array(array, SARD_STRING, NPY_ARRAY_ENSURECOPY);
    if (!objects)
        return NULL;
    sard_tensor *handle = NULL;
    sard_string *strings = PyMem_Calloc((size_t)PyArray_SIZE(objects), sizeof *strings);
    if (!strings) {
        PyErr_NoMemory();
    } else if (encode_strings(objects, strings) == 0) {
        sard_error error;
        sard_status status =
            sard_tensor_create(SARD_STRING, PyArray_NDIM(objects), shape, strings, &handle, &error);
        if (status != SARD_OK)
            handle = refuse(name, status, error.message);
    }
    PyMem_Free(strings);
    Py_DECREF(objects);
    return handle;
}

/* ml_dtypes stores each 4-bit or 2-bit element in the low bits of a byte. */
static sard_tensor *pack_sub_byte(PyArrayObject *array, sard_type type, const int64_t *shape,
                                  const char *name) {
    PyArrayObject *dense = dense_array(array, type, 0);
    if (!dense)
        return NULL;
    sard_tensor *handle = NULL;
    sard_error error;
    sard_status status =
        sard_tensor_create(type, PyArray_NDIM(dense), shape, NULL, &handle, &error);
    if (status == SARD_OK) {
        const uint8_t *from = PyArray_DATA(dense);
        uint8_t *to = sard_tensor_data(handle);
        size_t bits = (size_t)sard_type_bits(type);
        for (size_t i = 0, count = sard_tensor_count(handle); i < count; i++)
            to[i * bits / 8] |= (uint8_t)((from[i] & ((1U << bits) - 1)) << (i * bits % 8));
    }
    Py_DECREF(dense);
    return status == SARD_OK ? handle : refuse(name, status, error.message);
}

/* False when a stride is not a whole number of elements, as in a field of a structured array. */
static bool element_strides(PyArrayObject *array, int64_t *strides) {
    npy_intp size = PyArray_ITEMSIZE(array);
    for (int axis = 0; axis < PyArray_NDIM(array); axis++) {
        if (PyArray_STRIDE(array, axis) % size != 0)
            return false;
        strides[axis] = PyArray_STRIDE(array, axis) / size;
    }
    return true;
}

sard_tensor *array_to_handle(PyObject *object, const char *name, PyObject **owner,
                             bool *read_only) {
    PyArrayObject *array = (PyArrayObject *)object;
    *owner = NULL;
    *read_only = false;
    sard_type type = element_type(array);
    if (type == SARD_TYPE_UNKNOWN)
        return PyErr_Occurred() ? NULL : refuse_type(array, name);
    int rank = PyArray_NDIM(array);
    int64_t shape[MOST_AXES], strides[MOST_AXES];
    for (int axis = 0; axis < rank; axis++)
        shape[axis] = PyArray_DIM(array, axis);
    if (type == SARD_STRING)
        return copy_strings(array, shape, name);
    if (sard_type_bits(type) < 8)
        return pack_sub_byte(array, type, shape, name);

    bool dense = PyArray_IS_C_CONTIGUOUS(array);
    if (PyArray_ISBEHAVED_RO(array) && (dense || element_strides(array, strides))) {
        Py_INCREF(object);
    } else {
        array = dense_array(array, type, 0);
        if (!array)
            return NULL;
        dense = true;
    }
    sard_tensor *handle = NULL;
    sard_error error;
    sard_status status = sard_tensor_wrap(type, rank, shape, dense ? NULL : strides,
                                          PyArray_DATA(array), &handle, &error);
    if (status != SARD_OK) {
        Py_DECREF(array);
        return refuse(name, status, error.message);
    }
    *owner = (PyObject *)array;
    *read_only = !PyArray_ISWRITEABLE(array);
    return handle;
}

static int decode_strings(const sard_tensor *handle, PyArrayObject *array) {
    const sard_string *strings = sard_tensor_data(handle);
    const int64_t *shape = sard_tensor_shape(handle), *strides = sard_tensor_strides(handle);
    PyObject **elements = PyArray_DATA(array);
    for (size_t i = 0, count = sard_tensor_count(handle); i < count; i++) {
        int64_t offset = 0, rest = (int64_t)i;
        for (int axis = sard_tensor_rank(handle) - 1; axis >= 0; rest /= shape[axis--])
            offset += rest % shape[axis] * strides[axis];
        PyObject *text = decode_text(strings[offset].data, strings[offset].length);
        if (!text)
            return -1;
        Py_XDECREF(elements[i]);
        elements[i] = text;
    }
    return 0;
}

static void unpack_sub_byte(const sard_tensor *handle, PyArrayObject *array) {
    const uint8_t *from = sard_tensor_data(handle);
    uint8_t *to = PyArray_DATA(array);
    size_t bits = (size_t)sard_type_bits(sard_tensor_type(handle));
    for (size_t i = 0, count = sard_tensor_count(handle); i < count; i++)
        to[i] = (uint8_t)(from[i * bits / 8] >> (i * bits % 8) & ((1U << bits) - 1));
}

/* Shares the tensor's memory, unless numpy stores the type in another way. */
static PyObject *handle_to_array(const sard_tensor *handle, tensor_object *holder) {
    sard_type type = sard_tensor_type(handle);
    int rank = sard_tensor_rank(handle), bits = sard_type_bits(type);
    if (type <= SARD_TYPE_UNKNOWN || (int)type >= TYPE_COUNT || rank > MOST_AXES)
        return raise_status(SARD_UNSUPPORTED, "numpy cannot hold a tensor of this type or rank");
    if (load_descriptors(type) < 0)
        return NULL;
    npy_intp shape[MOST_AXES], strides[MOST_AXES];
    for (int axis = 0; axis < rank; axis++) {
        shape[axis] = sard_tensor_shape(handle)[axis];
        strides[axis] = sard_tensor_strides(handle)[axis] * (bits / 8);
    }
    bool shared = type != SARD_STRING && bits >= 8 && sard_tensor_count(handle) > 0;
    Py_INCREF((PyObject *)descriptors[type]);
    PyArrayObject *array = (PyArrayObject *)PyArray_NewFromDescr(
        &PyArray_Type, descriptors[type], rank, shape, shared ? strides : NULL,
        shared ? sard_tensor_data(handle) : NULL,
        shared && !holder->read_only ? NPY_ARRAY_WRITEABLE : 0, NULL);
    if (!array)
        return NULL;
    int result = 0;
    if (shared)
        result = PyArray_SetBaseObject(array, Py_NewRef((PyObject *)holder));
    else if (type == SARD_STRING)
        result = decode_strings(handle, array);
    else
        unpack_sub_byte(handle, array);
    if (result < 0)
        Py_CLEAR(array);
    return (PyObject *)array;
}

static PyObject *sequence_to_list(const sard_tensor *handle, tensor_object *holder) {
    size_t count = sard_tensor_count(handle);
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        PyObject *item = handle_to_python(sard_tensor_item(handle, i), holder);
        if (!item || PyList_SetItem(list, (Py_ssize_t)i, item) < 0)
            Py_CLEAR(list);
    }
    return list;
}

static PyObject *map_column(const sard_tensor *handle, size_t index, tensor_object *holder) {
    PyObject *array = handle_to_array(sard_tensor_item(handle, index), holder);
    PyObject *list = array ? PyArray_ToList((PyArrayObject *)array) : NULL;
    Py_XDECREF(array);
    return list;
}

static PyObject *map_to_dict(const sard_tensor *handle, tensor_object *holder) {
    PyObject *keys = map_column(handle, 0, holder);
    PyObject *values = keys ? map_column(handle, 1, holder) : NULL;
    PyObject *dict = values ? PyDict_New() : NULL;
    for (Py_ssize_t i = 0; dict && i < PyList_Size(keys); i++) {
        PyObject *mapped = PyList_GetItem(values, i);
        if (!mapped || PyDict_SetItem(dict, PyList_GetItem(keys, i), mapped) < 0)
            Py_CLEAR(dict);
    }
    Py_XDECREF(keys);
    Py_XDECREF(values);
    return dict;
}

PyObject *handle_to_python(const sard_tensor *handle, tensor_object *holder) {
    switch (sard_tensor_kind(handle)) {
    case SARD_KIND_TENSOR:
        return handle_to_array(handle, holder);
    case SARD_KIND_SEQUENCE:
        return sequence_to_list(handle, holder);
    case SARD_KIND_MAP:
        return map_to_dict(handle, holder);
    default:
        Py_RETURN_NONE;
    }
}
