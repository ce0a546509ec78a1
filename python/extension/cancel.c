/* Stops a run early: on RunOptions.terminate, or when a signal handler raises, as Ctrl-C's does. */
#include "core.h"

#include "base/os/machine.h"

/* Signals are checked only this often, because that takes the GIL, which another thread may keep
 * for milliseconds. */
static const double seconds_between_signal_checks = 0.05;

static atomic_ulong main_thread;

typedef struct {
    PyObject base;
    atomic_bool terminate;
} cancel_flag;

PyTypeObject *cancel_flag_type;

static PyObject *get_terminate(PyObject *self, void *unused) {
    (void)unused;
    return PyBool_FromLong(atomic_load(&((cancel_flag *)self)->terminate));
}

static int set_terminate(PyObject *self, PyObject *flag, void *unused) {
    (void)unused;
    int truth = flag ? PyObject_IsTrue(flag) : 0;
    if (truth < 0)
        return -1;
    atomic_store(&((cancel_flag *)self)->terminate, truth);
    return 0;
}

static PyGetSetDef flag_properties[] = {
    {.name = "terminate",
     .get = get_terminate,
     .set = set_terminate,
     .doc = "While true, runs that use these options fail."},
    {NULL},
};

static PyType_Slot flag_slots[] = {
    {Py_tp_getset, flag_properties},
    {0, NULL},
};

PyType_Spec cancel_flag_spec = {
    .name = "sard._core.CancelFlag",
    .basicsize = sizeof(cancel_flag),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .slots = flag_slots,
};

PyObject *set_main_thread(PyObject *module, PyObject *identifier) {
    (void)module;
    unsigned long thread = PyLong_AsUnsignedLong(identifier);
    if (PyErr_Occurred())
        return NULL;
    atomic_store(&main_thread, thread);
    Py_RETURN_NONE;
}

int run_watch_start(run_watch *watch, PyObject *run_options) {
    *watch = (run_watch){0};
    if (run_options == Py_None)
        return 0;
    if (!PyObject_TypeCheck(run_options, cancel_flag_type)) {
        PyErr_Format(PyExc_TypeError, "run_options must be a RunOptions or None, not %R",
                     Py_TYPE(run_options));
        return -1;
    }
    watch->terminate = &((cancel_flag *)run_options)->terminate;
    return 0;
}

static bool signal_handler_raised(run_watch *watch) {
    double now = (double)clock_nanoseconds() / 1e9;
    if (watch->signals_checked == 0)
        watch->signals_checked = now;
    if (now - watch->signals_checked < seconds_between_signal_checks)
        return false;
    watch->signals_checked = now;
    PyEval_RestoreThread(watch->thread);
    bool raised = PyErr_CheckSignals() < 0;
    watch->thread = PyEval_SaveThread();
    return raised;
}

int run_watch_poll(void *user) {
    run_watch *watch = user;
    if (watch->interrupted || (watch->terminate && atomic_load(watch->terminate)))
        return 1;
    /* Only the main thread runs signal handlers. Other threads must not take the GIL here: an
     * exiting Python would end them while the thread pool still works on their run. */
    if (PyThread_get_thread_ident() == atomic_load(&main_thread))
        watch->interrupted = signal_handler_raised(watch);
    return watch->interrupted;
}
