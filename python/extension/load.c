/* Loads, builds or inspects a model, with options and samples from Python. */
#include "core.h"

static bool repeats(const char *name) {
    const sard_option *option = NULL;
    for (size_t i = 0; (option = sard_option_at(i)); i++)
        if (strcmp(option->name, name) == 0)
            return option->repeats;
    return false;
}

static sard_status add_data_file(sard_options *options, const char *location,
                                 const sard_tensor *bytes, sard_error *error) {
    return sard_options_add_data_file(options, location, sard_tensor_data(bytes),
                                      sard_tensor_count(bytes), error);
}

/* Where a setting goes, by the start of its key. */
typedef struct destination {
    const char *prefix;
    sard_status (*set_text)(sard_options *, const char *name, const char *text, sard_error *);
    sard_status (*add_tensor)(sard_options *, const char *name, const sard_tensor *, sard_error *);
} destination;

static const destination destinations[] = {
    {.prefix = "initializer:", .add_tensor = sard_options_add_initializer},
    {.prefix = "external_initializer:", .add_tensor = sard_options_add_external_initializer},
    {.prefix = "data_file:", .add_tensor = add_data_file},
    {.prefix = "session_entry:", .set_text = sard_options_set_session_entry},
    {.prefix = "provider_entry:", .set_text = sard_options_set_provider_entry},
    {.prefix = "", .set_text = sard_options_set},
};

static int set_option(sard_options *options, const char *key, PyObject *given) {
    const destination *row = destinations;
    while (strncmp(key, row->prefix, strlen(row->prefix)) != 0)
        row++;
    const char *name = key + strlen(row->prefix);
    sard_error error = {"weights must be given as a tensor"};
    sard_status status = SARD_OK;
    if (row->add_tensor) {
        status = Py_IS_TYPE(given, tensor_type)
                     ? row->add_tensor(options, name, ((tensor_object *)given)->handle, &error)
                     : SARD_INVALID_ARGUMENT;
    } else {
        char *text;
        Py_ssize_t size = 0;
        if (PyBytes_AsStringAndSize(given, &text, repeats(key) ? &size : NULL) < 0)
            return -1;
        /* The values of a repeatable option come as one string, separated by zero bytes. */
        for (const char *item = text; status == SARD_OK && item <= text + size;
             item += strlen(item) + 1)
            status = row->set_text(options, name, item, &error);
    }
    if (status == SARD_OK)
        return 0;
    raise_status(status, error.message);
    return -1;
}

static int set_options(sard_options *options, PyObject *settings) {
    PyObject *key, *given;
    for (Py_ssize_t at = 0; PyDict_Next(settings, &at, &key, &given);) {
        char *key_bytes;
        if (PyBytes_AsStringAndSize(key, &key_bytes, NULL) < 0 ||
            set_option(options, key_bytes, given) < 0)
            return -1;
    }
    return 0;
}

/* `sample` is a tuple with a Tensor, or else None, for each input. */
static int add_sample(sard_options *options, PyObject *sample, Py_ssize_t number) {
    Py_ssize_t count = PyTuple_Size(sample);
    if (count < 0)
        return -1;
    const sard_tensor **inputs = calloc((size_t)count + 1, sizeof(sard_tensor *));
    if (!inputs) {
        PyErr_NoMemory();
        return -1;
    }
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *item = PyTuple_GetItem(sample, i);
        inputs[i] = Py_TYPE(item) == tensor_type ? ((tensor_object *)item)->handle : NULL;
    }
    sard_error error;
    sard_status status = sard_options_add_sample(options, inputs, (size_t)count, &error);
    free(inputs);
    if (status == SARD_OK)
        return 0;
    char message[sizeof error.message + 64];
    PyOS_snprintf(message, sizeof message, "calibration sample %zd: %s", number, error.message);
    raise_status(status, message);
    return -1;
}

static int add_samples(sard_options *options, PyObject *samples) {
    for (Py_ssize_t i = 0; samples && i < PyTuple_Size(samples); i++)
        if (add_sample(options, PyTuple_GetItem(samples, i), i + 1) < 0)
            return -1;
    return 0;
}

/* The library calls this without the GIL. */
static void note_fallback(void *list, const char *provider_name, const char *reason) {
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *entry = Py_BuildValue("sN", provider_name, decode_message(reason));
    if (!entry || PyList_Append(list, entry) < 0)
        PyErr_WriteUnraisable(list);
    Py_XDECREF(entry);
    PyGILState_Release(state);
}

static int read_source(PyObject *bytes, bool is_path, sard_source *source) {
    char *data;
    Py_ssize_t size = 0;
    if (PyBytes_AsStringAndSize(bytes, &data, is_path ? NULL : &size) < 0)
        return -1;
    *source =
        is_path ? (sard_source){.path = data} : (sard_source){.data = data, .size = (size_t)size};
    return 0;
}

int load_or_build(PyObject *bytes, bool is_path, PyObject *settings, const char *target,
                  PyObject *samples, model_object *loaded) {
    sard_source source;
    if (read_source(bytes, is_path, &source) < 0)
        return -1;
    sard_options *options = NULL;
    sard_error error;
    sard_status status = sard_options_create(&options, &error);
    if (status == SARD_OK && set_options(options, settings) == 0 &&
        add_samples(options, samples) == 0) {
        if (loaded)
            sard_options_set_fallback(options, note_fallback, loaded->fallbacks);
        PyThreadState *thread = PyEval_SaveThread();
        status = loaded ? sard_model_load(&source, options, &loaded->handle, &error)
                        : sard_build(&source, options, target, &error);
        PyEval_RestoreThread(thread);
    }
    sard_options_release(options);
    if (status != SARD_OK)
        raise_status(status, error.message);
    return PyErr_Occurred() ? -1 : 0;
}

PyObject *model_build(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *bytes, *settings, *samples;
    const char *target;
    int is_path;
    if (!PyArg_ParseTuple(arguments, "SpO!yO!", &bytes, &is_path, &PyDict_Type, &settings, &target,
                          &PyTuple_Type, &samples) ||
        load_or_build(bytes, is_path, settings, target, samples, NULL) < 0)
        return NULL;
    Py_RETURN_NONE;
}

PyObject *model_inspect(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *bytes, *settings;
    int is_path;
    sard_source source;
    if (!PyArg_ParseTuple(arguments, "SpO!", &bytes, &is_path, &PyDict_Type, &settings) ||
        read_source(bytes, is_path, &source) < 0)
        return NULL;
    sard_options *options = NULL;
    char *json = NULL;
    sard_error error;
    sard_status status = sard_options_create(&options, &error);
    if (status == SARD_OK && set_options(options, settings) == 0) {
        PyThreadState *thread = PyEval_SaveThread();
        status = sard_inspect(&source, options, &json, &error);
        PyEval_RestoreThread(thread);
    }
    sard_options_release(options);
    return PyErr_Occurred() ? NULL : take_json(status, json, &error);
}

static sard_status note_option(void *dict, const char *name, const char *text, sard_error *error) {
    (void)error;
    PyObject *key = decode_text(name, strlen(name));
    PyObject *stored = key ? decode_text(text, strlen(text)) : NULL;
    int result = stored ? PyDict_SetItem(dict, key, stored) : -1;
    Py_XDECREF(key);
    Py_XDECREF(stored);
    return result < 0 ? SARD_OUT_OF_MEMORY : SARD_OK;
}

PyObject *engine_options(PyObject *module, PyObject *bytes) {
    (void)module;
    sard_source source;
    PyObject *options = read_source(bytes, false, &source) == 0 ? PyDict_New() : NULL;
    if (!options)
        return NULL;
    sard_error error;
    sard_status status = sard_engine_options(&source, note_option, options, &error);
    if (status == SARD_OK)
        return options;
    Py_DECREF(options);
    return PyErr_Occurred() ? NULL : raise_status(status, error.message);
}
