/* The public functions for contexts, their pools, and runs. */
#include "api/require.h"
#include "session/run/context_pool.h"

sard_status sard_context_create(sard_model *model, sard_context **result, sard_error *error) {
    REQUIRE(model);
    REQUIRE(result);
    return context_create(model, result, error);
}

void sard_context_release(sard_context *context) {
    context_destroy(context);
}

sard_status sard_context_set(sard_context *context, const char *name, const char *text,
                             sard_error *error) {
    REQUIRE(context);
    REQUIRE(name);
    REQUIRE(text);
    run_settings settings = context->settings;
    TRY(run_settings_set(&settings, name, text, error));
    context_configure(context, &settings);
    return SARD_OK;
}

void sard_context_set_cancel(sard_context *context, sard_cancel_function *function, void *user) {
    context->pool.cancel = function;
    context->pool.cancel_user = user;
}

sard_status sard_context_keep_on_device(sard_context *context, size_t output, int keeps,
                                        sard_error *error) {
    REQUIRE(context);
    size_t count = sard_model_output_count(context->model);
    if (output >= count)
        return fail(error, SARD_INVALID_ARGUMENT, "there is no output %zu; the model has %zu",
                    output, count);
    context->stays_on_device[output] = keeps && context->anywhere_on_device.device;
    return SARD_OK;
}

sard_status sard_context_profile(sard_context *context, char **json, sard_error *error) {
    REQUIRE(context);
    REQUIRE(json);
    return contexts_profile(context, json, error);
}

double sard_context_device_time(const sard_context *context) {
    return context ? context->device_milliseconds : -1;
}

static sard_status check_run(const sard_context *context, const sard_tensor *const *inputs,
                             size_t input_count, sard_tensor **outputs, size_t output_count,
                             sard_error *error) {
    REQUIRE(context);
    REQUIRE(inputs || input_count == 0);
    REQUIRE(outputs || output_count == 0);
    if (output_count != sard_model_output_count(context->model))
        return fail(error, SARD_INVALID_ARGUMENT,
                    "there is room for %zu outputs, but the model has %zu", output_count,
                    sard_model_output_count(context->model));
    return SARD_OK;
}

sard_status sard_run(sard_context *context, const sard_tensor *const *inputs, size_t input_count,
                     sard_tensor **outputs, size_t output_count, sard_error *error) {
    TRY(check_run(context, inputs, input_count, outputs, output_count, error));
    return context_run(context, inputs, input_count, outputs, NULL, error);
}

sard_status sard_run_wanted(sard_context *context, const sard_tensor *const *inputs,
                            size_t input_count, sard_tensor **outputs, const unsigned char *wanted,
                            size_t output_count, sard_error *error) {
    TRY(check_run(context, inputs, input_count, outputs, output_count, error));
    return context_run(context, inputs, input_count, outputs, wanted, error);
}

sard_status sard_enqueue(sard_context *context, const sard_tensor *const *inputs,
                         size_t input_count, sard_tensor **outputs, size_t output_count,
                         void *cuda_stream, sard_error *error) {
    TRY(check_run(context, inputs, input_count, outputs, output_count, error));
    return context_enqueue(context, inputs, input_count, outputs, cuda_stream, error);
}

sard_status sard_context_wait(sard_context *context, sard_error *error) {
    REQUIRE(context);
    return context_wait(context, error);
}

sard_status sard_pool_create(sard_model *model, sard_pool **result, sard_error *error) {
    REQUIRE(model);
    REQUIRE(result);
    return context_pool_create(model, result, error);
}

void sard_pool_release(sard_pool *pool) {
    context_pool_destroy(pool);
}

sard_status sard_pool_set(sard_pool *pool, const char *name, const char *text, sard_error *error) {
    REQUIRE(pool);
    REQUIRE(name);
    REQUIRE(text);
    return context_pool_set(pool, name, text, error);
}

sard_status sard_pool_take(sard_pool *pool, sard_context **result, sard_error *error) {
    REQUIRE(pool);
    REQUIRE(result);
    return context_pool_take(pool, result, error);
}

void sard_pool_return(sard_pool *pool, sard_context *context) {
    if (context)
        context_pool_return(pool, context);
}

sard_status sard_pool_profile(sard_pool *pool, char **json, sard_error *error) {
    REQUIRE(pool);
    REQUIRE(json);
    return context_pool_profile(pool, json, error);
}
