/* The public functions for loaded models. */
#include "api/require.h"
#include "session/describe.h"
#include "session/inputs/generated_text.h"
#include "session/inputs/inputs.h"
#include "session/inputs/output_shapes.h"
#include "session/load/load.h"

const char *sard_version(void) {
    return SARD_VERSION;
}

sard_status sard_model_load(const sard_source *source, const sard_options *options,
                            sard_model **result, sard_error *error) {
    REQUIRE(source);
    REQUIRE(result);
    return model_load(source, options, result, error);
}

void sard_model_release(sard_model *model) {
    model_release(model);
}

const char *sard_model_provider(const sard_model *model, int *number) {
    const provider *chosen = model->providers[0];
    if (number)
        *number = chosen->device ? chosen->device->number : 0;
    return chosen->name;
}

sard_status sard_model_complete_inputs(const sard_model *model, const sard_options *sizes,
                                       sard_completion extent, sard_tensor **inputs,
                                       const char **notes, sard_error *error) {
    REQUIRE(model);
    REQUIRE(inputs);
    if (extent == SARD_COMPLETE_TEXT) {
        thread_pool pool = {.threads = run_settings_threads(&model->run),
                            .timeout = model->run.timeout};
        return inputs_generate_text(model->prepared, &pool, 0, inputs, notes, error);
    }
    return inputs_complete_missing(model->prepared->unit, sizes, extent == SARD_COMPLETE_ALL,
                                   inputs, notes, error);
}

int sard_model_is_shape_input(const sard_model *model, size_t index) {
    return model_is_shape_input(model, index);
}

sard_status sard_model_output_shapes(const sard_model *model, const sard_shape *inputs,
                                     size_t input_count, sard_tensor **outputs, size_t output_count,
                                     sard_error *error) {
    REQUIRE(model);
    REQUIRE(inputs || input_count == 0);
    REQUIRE(outputs || output_count == 0);
    size_t own_inputs = sard_model_input_count(model), own_outputs = sard_model_output_count(model);
    if (input_count != own_inputs || output_count != own_outputs)
        return fail(error, SARD_INVALID_ARGUMENT,
                    "the model has %zu inputs and %zu outputs, not %zu and %zu", own_inputs,
                    own_outputs, input_count, output_count);
    return model_output_shapes(model, inputs, outputs, error);
}

sard_rows sard_model_rows(const sard_model *model, const char **reason) {
    if (reason)
        *reason = model->rows.reason.message;
    return model->rows.rows;
}

const char *sard_model_file(const sard_model *model, size_t index) {
    return model_files_path(model->files, index);
}

sard_status sard_model_check_files(const sard_model *model, sard_error *error) {
    REQUIRE(model);
    return model_files_check(model->files, error);
}

const char *sard_model_output_operator(const sard_model *model, size_t index) {
    return index < sard_model_output_count(model) ? model_output_operator(model, index) : NULL;
}

sard_status sard_model_find_input(const sard_model *model, const char *name, size_t *index,
                                  sard_error *error) {
    REQUIRE(model);
    REQUIRE(name);
    REQUIRE(index);
    return model_find_input(model, name, index, error);
}

sard_status sard_model_find_output(const sard_model *model, const char *name, size_t *index,
                                   sard_error *error) {
    REQUIRE(model);
    REQUIRE(name);
    REQUIRE(index);
    return model_find_output(model, name, index, error);
}

sard_status sard_model_describe(const sard_model *model, char **json, sard_error *error) {
    REQUIRE(model);
    REQUIRE(json);
    return model_describe(model, json, error);
}
