/* A model's pool of contexts, so that any number of threads may run it. */
#include "core.h"

static void runner_destroy(runner *unwanted) {
    sard_context_release(unwanted->context);
    PyMem_Free((void *)unwanted->handles);
    PyMem_Free((void *)unwanted->owners);
    PyMem_Free(unwanted);
}

void drop_idle_runners(model_object *model) {
    while (model->idle) {
        runner *first = model->idle;
        model->idle = first->next;
        runner_destroy(first);
    }
}

static int runner_fill(runner *fresh, model_object *model) {
    size_t slots = model->input_count + model->output_count;
    fresh->generation = model->generation;
    fresh->handles = PyMem_Calloc(slots, sizeof(sard_tensor *));
    fresh->owners = PyMem_Calloc(slots, sizeof(PyObject *));
    if (!fresh->handles || !fresh->owners) {
        PyErr_NoMemory();
        return -1;
    }
    sard_error error;
    sard_status status = sard_context_create(model->handle, &fresh->context, &error);
    PyObject *name, *text;
    for (Py_ssize_t at = 0; status == SARD_OK && PyDict_Next(model->settings, &at, &name, &text);)
        status = sard_context_set(fresh->context, PyBytes_AsString(name), PyBytes_AsString(text),
                                  &error);
    if (status != SARD_OK) {
        raise_status(status, error.message);
        return -1;
    }
    sard_context_set_cancel(fresh->context, run_watch_poll, &fresh->watch);
    return 0;
}

runner *runner_acquire(model_object *model) {
    runner *found = model->idle;
    if (found) {
        model->idle = found->next;
        return found;
    }
    found = PyMem_Calloc(1, sizeof *found);
    if (!found)
        return (runner *)PyErr_NoMemory();
    if (runner_fill(found, model) < 0) {
        runner_destroy(found);
        return NULL;
    }
    return found;
}

void runner_return(model_object *model, runner *used) {
    for (size_t slot = 0; slot < model->input_count + model->output_count; slot++) {
        if (!used->owners[slot] || !Py_IS_TYPE(used->owners[slot], tensor_type))
            sard_tensor_release(used->handles[slot]);
        used->handles[slot] = NULL;
        Py_CLEAR(used->owners[slot]);
    }
    for (size_t i = 0; used->keeps_on_device && i < model->output_count; i++)
        sard_context_keep_on_device(used->context, i, 0, NULL);
    used->keeps_on_device = false;
    if (used->generation != model->generation) {
        runner_destroy(used);
        return;
    }
    used->next = model->idle;
    model->idle = used;
}
