/* The library's texts, errors and logs, as Python objects. */
#include "core.h"

static PyObject *error_for_status;
static PyObject *log_function;

int messages_initialize(void) {
    PyObject *errors = PyImport_ImportModule("sard._errors");
    error_for_status = errors ? PyObject_GetAttrString(errors, "error_for_status") : NULL;
    Py_XDECREF(errors);
    return error_for_status ? 0 : -1;
}

PyObject *decode_text(const char *text, size_t length) {
    return PyUnicode_DecodeUTF8(length > 0 ? text : "", (Py_ssize_t)length, "surrogateescape");
}

PyObject *encode_text(PyObject *text) {
    return PyUnicode_AsEncodedString(text, "utf-8", "surrogateescape");
}

PyObject *decode_message(const char *message) {
    return PyUnicode_DecodeUTF8(message, (Py_ssize_t)strlen(message), "backslashreplace");
}

PyObject *raise_status(sard_status status, const char *message) {
    PyObject *error =
        PyObject_CallFunction(error_for_status, "iN", (int)status, decode_message(message));
    if (error) {
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
        Py_DECREF(error);
    }
    return NULL;
}

PyObject *take_json(sard_status status, char *json, const sard_error *error) {
    if (status != SARD_OK)
        return raise_status(status, error->message);
    PyObject *text = decode_text(json, strlen(json));
    sard_text_free(json);
    return text;
}

static void forward_log(void *user, sard_log_level level, const char *message) {
    (void)user;
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *type, *pending, *traceback;
    PyErr_Fetch(&type, &pending, &traceback);
    PyObject *function = Py_NewRef(log_function);
    PyObject *result = PyObject_CallFunction(function, "iN", (int)level, decode_message(message));
    if (!result)
        PyErr_WriteUnraisable(function);
    Py_XDECREF(result);
    Py_DECREF(function);
    PyErr_Restore(type, pending, traceback);
    PyGILState_Release(state);
}

PyObject *set_log(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *function;
    int level;
    if (!PyArg_ParseTuple(arguments, "Oi", &function, &level))
        return NULL;
    PyObject *previous = log_function;
    log_function = Py_NewRef(function);
    Py_XDECREF(previous);
    sard_set_log(level > SARD_LOG_WARNING ? NULL : forward_log, NULL, (sard_log_level)level);
    Py_RETURN_NONE;
}
