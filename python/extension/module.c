/* The module `sard._core`. */
#include "core.h"

static PyObject *providers(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    char *json = NULL;
    sard_error error;
    PyThreadState *thread = PyEval_SaveThread();
    sard_status status = sard_providers(&json, &error);
    PyEval_RestoreThread(thread);
    return take_json(status, json, &error);
}

static PyMethodDef functions[] = {
    {"providers", providers, METH_NOARGS, "The JSON text of sard_providers."},
    {"build", model_build, METH_VARARGS, "Writes an engine or an ONNX file, as sard_build."},
    {"set_log", set_log, METH_VARARGS, "Sends messages of a level and above to a function."},
    {"set_main_thread", set_main_thread, METH_O, "Names the thread that handles signals."},
    {NULL},
};

static PyModuleDef definition = {
    .m_base = PyModuleDef_HEAD_INIT,
    .m_name = "sard._core",
    .m_doc = "The binding of sard.h. Not a public interface.",
    .m_size = -1,
    .m_methods = functions,
};

/* The type lives as long as the process. */
static PyTypeObject *add_type(PyObject *module, PyType_Spec *spec) {
    PyTypeObject *type = (PyTypeObject *)PyType_FromSpec(spec);
    return type && PyModule_AddType(module, type) == 0 ? type : NULL;
}

static int fill_module(PyObject *module) {
    if (messages_initialize() < 0 || arrays_initialize() < 0)
        return -1;
    tensor_type = add_type(module, &tensor_spec);
    if (!tensor_type)
        return -1;
    cancel_flag_type = add_type(module, &cancel_flag_spec);
    if (!cancel_flag_type || !add_type(module, &model_spec) ||
        PyModule_AddFunctions(module, tensor_functions) < 0)
        return -1;
    return PyModule_AddStringConstant(module, "VERSION", sard_version());
}

PyMODINIT_FUNC PyInit__core(void) {
    PyObject *module = PyModule_Create(&definition);
    if (module && fill_module(module) < 0)
        Py_CLEAR(module);
    return module;
}
