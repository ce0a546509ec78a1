/* The package's __init__, which hands the work to _drop_in.py. Python prefers an extension module
 * to an __init__.py, so this still runs if another distribution has put its own files into the
 * folder, and can then report them. */
#include <Python.h>

static int execute(PyObject *package) {
    PyObject *helper = PyImport_ImportModule("onnxruntime._drop_in");
    PyObject *result = helper ? PyObject_CallMethod(helper, "start", "O", package) : NULL;
    Py_XDECREF(helper);
    Py_XDECREF(result);
    return result ? 0 : -1;
}

static PyModuleDef_Slot slots[] = {{Py_mod_exec, (void *)execute}, {0, NULL}};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "onnxruntime",
    .m_doc = "Sard, installed under the name onnxruntime.",
    .m_slots = slots,
};

PyMODINIT_FUNC PyInit_onnxruntime(void) {
    return PyModuleDef_Init(&definition);
}
