/* Keeps another library's OpenMP threads off the cores while Sard runs.
 *
 * After a parallel region they spin, for up to 200 ms, and OpenMP has no call that stops this
 * without ending them. So Sard runs inside a region, in which all the other threads sleep. */
#include "core.h"

#include "base/os/lock.h"

/* GOMP_parallel, which the runtimes of GNU, LLVM and Intel all export. */
typedef void parallel_region(void (*body)(void *), void *argument, unsigned threads,
                             unsigned flags);

typedef struct parked_call {
    PyObject *function, *result;
    unsigned long caller; /* the thread, which holds the GIL */
    mutex lock;
    condition_variable finished;
    bool is_finished;
} parked_call;

static void call_or_sleep(void *argument) {
    parked_call *call = argument;
    bool is_caller = PyThread_get_thread_ident() == call->caller;
    if (is_caller)
        call->result = PyObject_CallNoArgs(call->function);
    mutex_lock(&call->lock);
    if (is_caller) {
        call->is_finished = true;
        condition_broadcast(&call->finished);
    }
    while (!call->is_finished)
        condition_wait(&call->finished, &call->lock);
    mutex_unlock(&call->lock);
}

PyObject *call_with_openmp_parked(PyObject *module, PyObject *arguments) {
    (void)module;
    parked_call call = {.caller = PyThread_get_thread_ident()};
    unsigned long long address;
    unsigned threads;
    if (!PyArg_ParseTuple(arguments, "OKI", &call.function, &address, &threads))
        return NULL;
    if (!address || threads < 2)
        return PyObject_CallNoArgs(call.function);
    mutex_init(&call.lock);
    condition_init(&call.finished);
    ((parallel_region *)(uintptr_t)address)(call_or_sleep, &call, threads, 0);
    condition_destroy(&call.finished);
    mutex_destroy(&call.lock);
    return call.result;
}
