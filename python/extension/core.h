/* What the files of the extension `sard._core` share. Every function needs the GIL. One that
 * returns NULL or -1 has set a Python exception. */
#ifndef SARD_PYTHON_CORE_H
#define SARD_PYTHON_CORE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "sard.h"

/* messages.c */

/* Imports the exceptions. */
int messages_initialize(void);

PyObject *set_log(PyObject *module, PyObject *arguments);

/* Raises the exception that stands for `status`, and returns NULL. */
PyObject *raise_status(sard_status status, const char *message);

/* A str from the library's bytes. Bytes that are not UTF-8 are surrogate-escaped. */
PyObject *decode_text(const char *text, size_t length);
PyObject *encode_text(PyObject *text);

/* A str for printing, from a message that may have been cut in the middle of a character. */
PyObject *decode_message(const char *message);

/* Returns the JSON text of a call to the library and frees it, or raises that call's error. */
PyObject *take_json(sard_status status, char *json, const sard_error *error);

/* Frees an instance of a type made by PyType_FromSpec. */
static inline void free_instance(PyObject *self) {
    PyTypeObject *type = Py_TYPE(self);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    Py_DECREF(type);
}

/* tensor.c */

typedef struct {
    PyObject base;
    sard_tensor *handle;
    PyObject *owner; /* keeps borrowed memory alive; may be NULL */
    bool read_only;
    bool is_cache; /* strided, and may share memory with other runs' results */
} tensor_object;

extern PyType_Spec tensor_spec;
extern PyTypeObject *tensor_type;
extern PyMethodDef tensor_functions[];

/* Takes over `handle`, also on failure. */
PyObject *tensor_adopt(sard_tensor *handle, PyObject *owner, bool read_only);

/* Copies a key-value cache to dense memory. Call it before exposing or writing the elements. */
int tensor_detach(tensor_object *self);

/* The sizes in a tuple. The caller frees them with PyMem_Free. */
int64_t *read_shape(PyObject *tuple, int *rank);

/* arrays.c */

/* Imports numpy and the table of element types. */
int arrays_initialize(void);

bool is_array(PyObject *object);

/* A tensor with the elements of a numpy array, sharing its memory where it can. `*owner` receives
 * a reference, or NULL, which must outlive the tensor. `name` is the input's, or NULL. */
sard_tensor *array_to_handle(PyObject *array, const char *name, PyObject **owner, bool *read_only);

/* An array, list, dict or None for `handle`, which is `holder`'s or an item of it. */
PyObject *handle_to_python(const sard_tensor *handle, tensor_object *holder);

/* checksum.c */

PyObject *checksum_of_ranges(PyObject *module, PyObject *arguments);

/* openmp.c */

PyObject *call_with_openmp_parked(PyObject *module, PyObject *arguments);

/* dlpack.c */

PyObject *tensor_to_dlpack(PyObject *self, PyObject *unused);
PyObject *tensor_from_dlpack(PyObject *module, PyObject *capsule);

/* cancel.c */

extern PyType_Spec cancel_flag_spec;
extern PyTypeObject *cancel_flag_type;

/* What is polled during one run to decide whether it must stop early. */
typedef struct {
    atomic_bool *terminate; /* may be NULL */
    PyThreadState *thread;  /* saved while the run holds no GIL */
    double signals_checked; /* in seconds; 0 before the first poll */
    bool interrupted;       /* a signal handler raised; its exception is set */
} run_watch;

/* Watches `run_options`, a CancelFlag or None, which must outlive the run. */
int run_watch_start(run_watch *watch, PyObject *run_options);

/* A sard_cancel_function over a run_watch. It is called without the GIL. */
int run_watch_poll(void *user);

PyObject *set_main_thread(PyObject *module, PyObject *identifier);

/* model.c */

typedef struct {
    PyObject base;
    sard_model *handle;
    sard_pool *contexts;
    size_t input_count;
    size_t output_count;
    PyObject *input_indices; /* dicts from name to index */
    PyObject *output_indices;
    PyObject *inputs; /* tuples of ports */
    PyObject *outputs;
    PyObject *convert;   /* (value, port) to Tensor or None, for feeds that are not arrays */
    PyObject *fallbacks; /* a list of (provider, reason), for those that the load passed over */
} model_object;

extern PyType_Spec model_spec;
extern PyTypeObject *model_type;

/* shapes.c */

PyObject *model_shape_inputs(PyObject *self, PyObject *unused);
PyObject *model_output_shapes_to_python(PyObject *self, PyObject *given);

/* context.c */

extern PyType_Spec context_spec;

/* load.c */

/* Loads the model into `loaded`. Given a `target` path and a tuple of calibration samples, it
 * builds the model at that path instead. */
int load_or_build(PyObject *bytes, bool is_path, PyObject *settings, const char *target,
                  PyObject *samples, model_object *loaded);

PyObject *model_build(PyObject *module, PyObject *arguments);
PyObject *model_inspect(PyObject *module, PyObject *arguments);
PyObject *engine_options(PyObject *module, PyObject *bytes);

/* run.c */

PyObject *model_run(PyObject *self, PyObject *const *arguments, Py_ssize_t count);
PyObject *model_run_tensors(PyObject *self, PyObject *const *arguments, Py_ssize_t count);

#endif
