/* One run of a session, whose inputs and outputs come by name. */
#ifndef ONNXRUNTIME_RUN_H
#define ONNXRUNTIME_RUN_H

#include "base/arena.h"
#include "onnxruntime/session/session.h"
#include "onnxruntime/values/values.h"

/* The arrays are in the model's order. */
typedef struct run_request {
    OrtSession *session;
    arena memory;
    const tensor **inputs;
    tensor **outputs;
    unsigned char *wanted;
    bool *stays_on_device;
    OrtValue **results; /* references to the bound values, and after the run to the new ones */
} run_request;

/* The caller calls run_end, also after a failure. */
OrtStatus *run_start(run_request *run, OrtSession *session);
void run_end(run_request *run);

OrtStatus *run_feed(run_request *run, const char *name, const OrtValue *input);

/* Asks for an output. `target` is NULL, or a tensor of numbers for the model to write into. */
OrtStatus *run_ask(run_request *run, const char *name, OrtValue *target, bool stays_on_device);

/* `options` may be NULL. */
OrtStatus *run_execute(run_request *run, const OrtRunOptions *options);

/* The value of an output that was asked for. It is borrowed until run_end. */
OrtValue *run_result(const run_request *run, const char *name);

#endif
