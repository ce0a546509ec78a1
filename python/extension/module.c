/* The module `sard._core`. */
#include "core.h"

static PyObject *provider_status(PyObject *module, PyObject *arguments) {
    (void)module;
    const char *name;
    if (!PyArg_ParseTuple(arguments, "s", &name))
        return NULL;
    sard_error line;
    PyThreadState *thread = PyEval_SaveThread();
    int is_available = sard_provider_is_available(name, line.message, sizeof line.message);
    PyEval_RestoreThread(thread);
    return Py_BuildValue("NN", PyBool_FromLong(is_available), decode_message(line.message));
}

static PyMethodDef functions[] = {
    {"provider_status", provider_status, METH_VARARGS, "Whether it works, and its description."},
    {"build", model_build, METH_VARARGS, "Writes an engine or an ONNX file, as sard_build."},
    {"checksum", checksum_of_ranges, METH_VARARGS, "Of the host's memory at some addresses."},
    {"call_with_openmp_parked", call_with_openmp_parked, METH_VARARGS,
     "Calls a function while the other threads of an OpenMP team sleep."},
    {"inspect", model_inspect, METH_VARARGS, "The JSON text of sard_inspect."},
    {"engine_options", engine_options, METH_O, "The options that an engine's bytes store."},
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
    if (!cancel_flag_type)
        return -1;
    model_type = add_type(module, &model_spec);
    if (!model_type || !add_type(module, &context_spec) ||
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
