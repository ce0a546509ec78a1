/* One caller's state for running a model. sard.h has the contracts of these functions. */
#ifndef SESSION_CONTEXT_H
#define SESSION_CONTEXT_H

#include "plan/run/executor.h"
#include "session/model.h"
#include "session/run/overlap.h"

struct sard_context {
    sard_model *model;
    run_settings settings;
    thread_pool pool;
    profile log;
    executor *executor, *open_executor; /* for the model's two programs; made when first needed */
    arena memory;
    double device_milliseconds; /* of the last run, or -1 */
    int runs_until_aging;       /* of the allocator's spare blocks */
    /* Working space for a run, by input or by output. */
    const tensor **inputs;
    const unsigned char *wanted; /* the caller's */
    tensor *absent;              /* what stands for an input that is left out */
    tensor **output_buffers, **handles;
    tensor *results;
    extent *extents;
    bool *is_overwritten;      /* by input: an output is bound to it */
    bool *stays_on_device;     /* by output */
    tensor anywhere_on_device; /* an output buffer that asks only for the model's device */
    /* The remaining fields belong to the context's pool, if it has one. */
    run_settings pool_settings;
    unsigned pool_version;
    sard_context *next_idle;
    int idle_sweeps;
};

sard_status context_create(sard_model *model, sard_context **result, sard_error *error);
void context_destroy(sard_context *context);

void context_configure(sard_context *context, const run_settings *settings);

/* Undoes all that a user of the context may have set. Its plans stay if they suit the settings. */
void context_reset(sard_context *context, const run_settings *settings);

/* `outputs` and `wanted` have an entry for each output of the model. `wanted` may be NULL. */
sard_status context_run(sard_context *context, const tensor *const *inputs, size_t input_count,
                        tensor **outputs, const unsigned char *wanted, sard_error *error);
sard_status context_enqueue(sard_context *context, const tensor *const *inputs, size_t input_count,
                            tensor **outputs, void *cuda_stream, sard_error *error);
sard_status context_wait(sard_context *context, sard_error *error);

/* Takes the profiles of the context and those that `next_idle` leads to. Accepts NULL. */
sard_status contexts_profile(sard_context *first, char **json, sard_error *error);

#endif
