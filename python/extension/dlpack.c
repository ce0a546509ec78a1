/* Exchanges tensors with other libraries, without a copy, through DLPack's unversioned capsule. */
#include "core.h"

/* The layout of DLPack's DLManagedTensor. */
typedef struct managed_tensor {
    void *data;
    int32_t device_type;
    int32_t device_id;
    int32_t rank;
    uint8_t type_code;
    uint8_t bits;
    uint16_t lanes;
    const int64_t *shape;
    const int64_t *strides;
    uint64_t byte_offset;
    void *manager;
    void (*deleter)(struct managed_tensor *self);
} managed_tensor;

enum {
    DEVICE_CPU = 1,
    DEVICE_CUDA = 2,
    DEVICE_PINNED_HOST = 3
};

static const char fresh_name[] = "dltensor";
static const char used_name[] = "used_dltensor";
static const char keeper_name[] = "sard.dltensor";

static const struct {
    sard_type type;
    uint8_t code;
} type_codes[] = {
    {SARD_INT8, 0},
    {SARD_INT16, 0},
    {SARD_INT32, 0},
    {SARD_INT64, 0},
    {SARD_UINT8, 1},
    {SARD_UINT16, 1},
    {SARD_UINT32, 1},
    {SARD_UINT64, 1},
    {SARD_FLOAT16, 2},
    {SARD_FLOAT32, 2},
    {SARD_FLOAT64, 2},
    {SARD_BFLOAT16, 4},
    {SARD_COMPLEX64, 5},
    {SARD_COMPLEX128, 5},
    {SARD_BOOL, 6},
    {SARD_FLOAT8_E4M3FN, 10},
    {SARD_FLOAT8_E4M3FNUZ, 11},
    {SARD_FLOAT8_E5M2, 12},
    {SARD_FLOAT8_E5M2FNUZ, 13},
    {SARD_FLOAT8_E8M0, 14},
};

enum {
    TYPE_CODE_COUNT = sizeof type_codes / sizeof *type_codes
};

/* The consumer may call this on any thread, and after Python has ended. */
static void delete_exported(managed_tensor *managed) {
    if (Py_IsInitialized()) {
        PyGILState_STATE state = PyGILState_Ensure();
        Py_DECREF((PyObject *)managed->manager);
        PyGILState_Release(state);
    }
    free(managed);
}

static void destroy_capsule(PyObject *capsule) {
    const char *name = PyCapsule_GetName(capsule);
    if (!name || strcmp(name, used_name) == 0)
        return;
    managed_tensor *managed = PyCapsule_GetPointer(capsule, name);
    if (managed->deleter)
        managed->deleter(managed);
}

PyObject *tensor_to_dlpack(PyObject *self, PyObject *unused) {
    (void)unused;
    tensor_object *source = (tensor_object *)self;
    if (tensor_detach(source) < 0)
        return NULL;
    if (sard_tensor_kind(source->handle) != SARD_KIND_TENSOR || source->read_only)
        return PyErr_Format(PyExc_BufferError, "only a writable tensor can be shared by DLPack");
    sard_type type = sard_tensor_type(source->handle);
    int entry = 0;
    while (entry < TYPE_CODE_COUNT && type_codes[entry].type != type)
        entry++;
    if (entry == TYPE_CODE_COUNT)
        return PyErr_Format(PyExc_BufferError, "%s cannot be shared by DLPack",
                            sard_type_name(type));
    int number;
    const char *provider = sard_tensor_device(source->handle, &number);
    bool is_cuda = strcmp(provider, "cuda") == 0;
    if (!is_cuda && strcmp(provider, "cpu") != 0)
        return PyErr_Format(PyExc_BufferError, "%s memory cannot be shared by DLPack; call numpy()",
                            provider);
    managed_tensor *managed = malloc(sizeof *managed);
    if (!managed)
        return PyErr_NoMemory();
    *managed = (managed_tensor){
        .data = sard_tensor_data(source->handle),
        .device_type = is_cuda ? DEVICE_CUDA : DEVICE_CPU,
        .device_id = number,
        .rank = sard_tensor_rank(source->handle),
        .type_code = type_codes[entry].code,
        .bits = (uint8_t)sard_type_bits(type),
        .lanes = 1,
        .shape = sard_tensor_shape(source->handle),
        .strides = sard_tensor_strides(source->handle),
        .manager = Py_NewRef(self),
        .deleter = delete_exported,
    };
    PyObject *capsule = PyCapsule_New(managed, fresh_name, destroy_capsule);
    if (!capsule)
        delete_exported(managed);
    return capsule;
}

static sard_type imported_type(const managed_tensor *managed) {
    for (int entry = 0; managed->lanes == 1 && entry < TYPE_CODE_COUNT; entry++)
        if (type_codes[entry].code == managed->type_code &&
            sard_type_bits(type_codes[entry].type) == managed->bits)
            return type_codes[entry].type;
    return SARD_TYPE_UNKNOWN;
}

/* Sard's copies follow the work on CUDA's default stream, so reading one byte waits for that work
 * and for no other stream's. After that, any stream may use the tensor. */
static sard_status wait_for_default_stream(const sard_tensor *imported, sard_error *error) {
    for (int axis = 0; axis < sard_tensor_rank(imported); axis++)
        if (sard_tensor_shape(imported)[axis] == 0)
            return SARD_OK;
    int number;
    const char *provider = sard_tensor_device(imported, &number);
    sard_tensor *first_byte = NULL, *copy = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    sard_status status = sard_tensor_wrap_on(provider, number, SARD_UINT8, 0, NULL, NULL,
                                             sard_tensor_data(imported), &first_byte, error);
    if (status == SARD_OK)
        status = sard_tensor_convert(first_byte, SARD_UINT8, &copy, error);
    sard_tensor_release(copy);
    sard_tensor_release(first_byte);
    PyEval_RestoreThread(thread);
    return status;
}

PyObject *tensor_from_dlpack(PyObject *module, PyObject *capsule) {
    (void)module;
    if (!PyCapsule_IsValid(capsule, fresh_name))
        return PyErr_Format(PyExc_TypeError, "expected an unused DLPack capsule, not %R", capsule);
    managed_tensor *managed = PyCapsule_GetPointer(capsule, fresh_name);
    bool is_cuda = managed->device_type == DEVICE_CUDA;
    if (!is_cuda && managed->device_type != DEVICE_CPU &&
        managed->device_type != DEVICE_PINNED_HOST)
        return PyErr_Format(PyExc_BufferError,
                            "DLPack device type %d is neither host nor CUDA memory",
                            (int)managed->device_type);
    sard_type type = imported_type(managed);
    if (type == SARD_TYPE_UNKNOWN)
        return PyErr_Format(PyExc_BufferError, "DLPack type %d of %d bits is not an ONNX type",
                            (int)managed->type_code, (int)managed->bits);
    sard_tensor *handle = NULL;
    sard_error error;
    void *data = managed->data ? (char *)managed->data + managed->byte_offset : NULL;
    sard_status status =
        sard_tensor_wrap_on(is_cuda ? "cuda" : "cpu", is_cuda ? managed->device_id : 0, type,
                            managed->rank, managed->shape, managed->strides, data, &handle, &error);
    if (status != SARD_OK)
        return raise_status(status, error.message);
    PyObject *keeper = PyCapsule_New(managed, keeper_name, destroy_capsule);
    if (!keeper) {
        sard_tensor_release(handle);
        return NULL;
    }
    PyCapsule_SetName(capsule, used_name);
    PyObject *result = tensor_adopt(handle, keeper, false);
    Py_DECREF(keeper);
    if (result && is_cuda && (status = wait_for_default_stream(handle, &error)) != SARD_OK) {
        Py_DECREF(result);
        return raise_status(status, error.message);
    }
    return result;
}
