/* One inference: from a dict of feeds to a list of results. Small models spend most of their time
 * here, so a call with arrays runs no Python code. */
#include "core.h"

/* The state of one call. */
typedef struct runner {
    sard_context *context;
    sard_tensor **handles; /* the inputs, then the outputs */
    PyObject **owners;     /* for each handle; one that is a Tensor owns its handle */
    unsigned char *wanted; /* by output; NULL for all */
} runner;

typedef sard_status port_finder(const sard_model *model, const char *name, size_t *index,
                                sard_error *error);

/* Raises the library's error for a name that the model lacks, which lists those that it has. */
static void refuse_name(const model_object *model, port_finder *find, PyObject *name) {
    if (!PyUnicode_Check(name)) {
        PyErr_Format(PyExc_TypeError, "the name of an input or output must be a str, not %R", name);
        return;
    }
    PyObject *bytes = encode_text(name);
    if (!bytes)
        return;
    size_t index;
    sard_error error = {"the name of an input or output cannot hold a null character"};
    find(model->handle, PyBytes_AsString(bytes), &index, &error);
    Py_DECREF(bytes);
    raise_status(SARD_INVALID_ARGUMENT, error.message);
}

static Py_ssize_t find_output(const model_object *model, PyObject *name) {
    PyObject *index = PyDict_GetItemWithError(model->output_indices, name);
    if (index)
        return PyLong_AsSsize_t(index);
    if (!PyErr_Occurred())
        refuse_name(model, sard_model_find_output, name);
    return -1;
}

static bool is_required(const model_object *model, size_t index) {
    const sard_port *port = sard_model_input(model->handle, index);
    return !port->is_optional && !port->has_default;
}

/* Raises ONNX Runtime's ValueError when the feed lacks required inputs. */
static int check_required(const model_object *model, const runner *call, PyObject *feed) {
    PyObject *missing = NULL;
    for (size_t i = 0; i < model->input_count; i++) {
        if (call->handles[i] || !is_required(model, i))
            continue;
        const char *text = sard_model_input(model->handle, i)->name;
        PyObject *name = decode_text(text, strlen(text));
        /* An unused input may be None, but it must be named. */
        if (name && sard_model_input(model->handle, i)->is_unused && PyDict_GetItem(feed, name)) {
            Py_DECREF(name);
            continue;
        }
        if (name && !missing)
            missing = PyList_New(0);
        int result = name && missing ? PyList_Append(missing, name) : -1;
        Py_XDECREF(name);
        if (result < 0) {
            Py_XDECREF(missing);
            return -1;
        }
    }
    if (!missing)
        return 0;
    PyObject *given = PyDict_Keys(feed);
    if (given)
        PyErr_Format(PyExc_ValueError, "Required inputs (%R) are missing from input feed (%R).",
                     missing, given);
    Py_XDECREF(given);
    Py_DECREF(missing);
    return -1;
}

static int set_input(const model_object *model, runner *call, size_t index, PyObject *given) {
    if (call->handles[index])
        return 0; /* a name can recur if the dict changes while it is being read */
    const sard_port *port = sard_model_input(model->handle, index);
    if (is_array(given) && port->kind == SARD_KIND_TENSOR) {
        bool read_only;
        call->handles[index] = array_to_handle(given, port->name, &call->owners[index], &read_only);
        return call->handles[index] ? 0 : -1;
    }
    PyObject *converted =
        Py_IS_TYPE(given, tensor_type)
            ? Py_NewRef(given)
            : PyObject_CallFunctionObjArgs(model->convert, given,
                                           PyTuple_GetItem(model->inputs, (Py_ssize_t)index), NULL);
    if (!converted)
        return -1;
    if (!Py_IS_TYPE(converted, tensor_type)) { /* None: the input is left out */
        Py_DECREF(converted);
        return 0;
    }
    call->owners[index] = converted;
    call->handles[index] = ((tensor_object *)converted)->handle;
    return 0;
}

static int set_inputs(const model_object *model, runner *call, PyObject *feed) {
    PyObject *name, *given, *unknown = NULL;
    int result = 0;
    for (Py_ssize_t at = 0; result == 0 && PyDict_Next(feed, &at, &name, &given);) {
        Py_INCREF(given);
        PyObject *index = PyDict_GetItemWithError(model->input_indices, name);
        if (index)
            result = set_input(model, call, PyLong_AsSize_t(index), given);
        else if (PyErr_Occurred())
            result = -1;
        else if (!unknown)
            unknown = Py_NewRef(name);
        Py_DECREF(given);
    }
    if (result == 0)
        result = check_required(model, call, feed);
    if (result == 0 && unknown) {
        refuse_name(model, sard_model_find_input, unknown);
        result = -1;
    }
    Py_XDECREF(unknown);
    return result;
}

/* Takes any mapping, such as a tokenizer's result. */
static int set_feed(const model_object *model, runner *call, PyObject *feed) {
    if (PyDict_CheckExact(feed))
        return set_inputs(model, call, feed);
    if (!PyObject_HasAttrString(feed, "keys")) {
        PyErr_Format(PyExc_TypeError, "the input feed must map names to values, but is a %R",
                     Py_TYPE(feed));
        return -1;
    }
    PyObject *copy = PyDict_New();
    int result = copy && PyDict_Update(copy, feed) == 0 ? set_inputs(model, call, copy) : -1;
    Py_XDECREF(copy);
    return result;
}

static int bind_outputs(const model_object *model, runner *call, PyObject *bound) {
    PyObject *name, *target;
    for (Py_ssize_t at = 0; PyDict_Next(bound, &at, &name, &target);) {
        Py_ssize_t index = find_output(model, name);
        if (index < 0)
            return -1;
        if (target == Py_True)
            sard_context_keep_on_device(call->context, (size_t)index, 1, NULL);
        if (!Py_IS_TYPE(target, tensor_type))
            continue;
        if (tensor_detach((tensor_object *)target) < 0)
            return -1;
        size_t slot = model->input_count + (size_t)index;
        call->owners[slot] = Py_NewRef(target);
        call->handles[slot] = ((tensor_object *)target)->handle;
    }
    return 0;
}

/* Marks the outputs that are named, and returns a list of the names, or None for all outputs. */
static PyObject *wanted_outputs(const model_object *model, runner *call, PyObject *names) {
    if (names == Py_None)
        Py_RETURN_NONE;
    if (PyUnicode_Check(names) && PyUnicode_GetLength(names) > 0)
        return PyErr_Format(PyExc_TypeError, "output_names must be a list, such as [%R]", names);
    PyObject *list = PySequence_List(names);
    if (list && PyList_Size(list) == 0) {
        Py_DECREF(list);
        Py_RETURN_NONE;
    }
    for (Py_ssize_t i = 0; list && i < PyList_Size(list); i++) {
        Py_ssize_t index = find_output(model, PyList_GetItem(list, i));
        if (index < 0)
            Py_CLEAR(list);
        else
            call->wanted[index] = 1;
    }
    return list;
}

static int execute(const model_object *model, runner *call, PyObject *run_options) {
    run_watch watch;
    if (run_watch_start(&watch, run_options) < 0)
        return -1;
    sard_context_set_cancel(call->context, run_watch_poll, &watch);
    sard_error error;
    sard_status status = SARD_CANCELLED;
    if (!watch.terminate || !atomic_load(watch.terminate)) {
        watch.thread = PyEval_SaveThread();
        status = sard_run_wanted(call->context, (const sard_tensor *const *)call->handles,
                                 model->input_count, call->handles + model->input_count,
                                 call->wanted, model->output_count, &error);
        PyEval_RestoreThread(watch.thread);
    }
    if (watch.interrupted)
        return -1;
    if (status == SARD_OK)
        return 0;
    raise_status(status, status == SARD_CANCELLED
                             ? "Exiting due to terminate flag being set to true."
                             : error.message);
    return -1;
}

/* A key-value cache always has spare room, so its first stride exceeds a dense tensor's. */
static bool is_cache(const sard_tensor *handle) {
    return sard_tensor_kind(handle) == SARD_KIND_TENSOR && sard_tensor_rank(handle) > 1 &&
           sard_tensor_strides(handle)[0] * sard_tensor_shape(handle)[0] >
               (int64_t)sard_tensor_count(handle);
}

static PyObject *take_output(runner *call, size_t slot, bool as_tensor) {
    if (!call->owners[slot]) {
        call->owners[slot] = tensor_adopt(call->handles[slot], NULL, false);
        if (!call->owners[slot]) {
            call->handles[slot] = NULL;
            return NULL;
        }
        ((tensor_object *)call->owners[slot])->is_cache =
            as_tensor && is_cache(call->handles[slot]);
    }
    return as_tensor ? Py_NewRef(call->owners[slot])
                     : handle_to_python(call->handles[slot], (tensor_object *)call->owners[slot]);
}

static PyObject *take_outputs(const model_object *model, runner *call, PyObject *wanted,
                              bool as_tensors) {
    Py_ssize_t count = wanted == Py_None ? (Py_ssize_t)model->output_count : PyList_Size(wanted);
    PyObject *results = PyList_New(count);
    for (Py_ssize_t i = 0; results && i < count; i++) {
        Py_ssize_t index = wanted == Py_None ? i : find_output(model, PyList_GetItem(wanted, i));
        PyObject *result =
            index < 0 ? NULL : take_output(call, model->input_count + (size_t)index, as_tensors);
        if (!result || PyList_SetItem(results, i, result) < 0)
            Py_CLEAR(results);
    }
    return results;
}

static int take_context(const model_object *model, runner *call, bool grows_caches) {
    sard_error error;
    sard_status status = sard_pool_take(model->contexts, &call->context, &error);
    if (status == SARD_OK && grows_caches)
        status = sard_context_set(call->context, "grow_caches", "1", &error);
    if (status == SARD_OK)
        return 0;
    raise_status(status, error.message);
    return -1;
}

/* If `bound` is NULL, the results are Python values. Otherwise it maps each output's name either to
 * the Tensor to write into, or to a bool that says whether a new Tensor stays on the device. */
static PyObject *run(model_object *model, PyObject *names, PyObject *feed, PyObject *run_options,
                     PyObject *bound) {
    size_t slots = model->input_count + model->output_count;
    size_t size = 2 * slots * sizeof(void *) + model->output_count;
    void *few[10] = {0}, **block = size <= sizeof few ? few : PyMem_Calloc(size, 1);
    if (!block)
        return PyErr_NoMemory();
    runner call = {.handles = (sard_tensor **)block,
                   .owners = (PyObject **)(block + slots),
                   .wanted = (unsigned char *)(block + 2 * slots)};
    PyObject *results = NULL, *wanted = wanted_outputs(model, &call, names);
    if (wanted == Py_None || model->output_count == 1)
        call.wanted = NULL;
    if (wanted && set_feed(model, &call, feed) == 0 &&
        take_context(model, &call, bound != NULL) == 0 &&
        (!bound || bind_outputs(model, &call, bound) == 0) &&
        execute(model, &call, run_options) == 0)
        results = take_outputs(model, &call, wanted, bound != NULL);
    sard_pool_return(model->contexts, call.context);
    for (size_t slot = 0; slot < slots; slot++) {
        if (!call.owners[slot] || !Py_IS_TYPE(call.owners[slot], tensor_type))
            sard_tensor_release(call.handles[slot]);
        Py_XDECREF(call.owners[slot]);
    }
    if (block != few)
        PyMem_Free((void *)block);
    Py_XDECREF(wanted);
    return results;
}

PyObject *model_run(PyObject *self, PyObject *const *arguments, Py_ssize_t count) {
    if (count != 3)
        return PyErr_Format(PyExc_TypeError, "run takes output names, a feed and run options");
    return run((model_object *)self, arguments[0], arguments[1], arguments[2], NULL);
}

PyObject *model_run_tensors(PyObject *self, PyObject *const *arguments, Py_ssize_t count) {
    if (count != 4 || !PyDict_Check(arguments[3]))
        return PyErr_Format(PyExc_TypeError, "run_tensors takes run's arguments and a dict");
    return run((model_object *)self, arguments[0], arguments[1], arguments[2], arguments[3]);
}
