#include "session/samples.h"

#include <math.h>

void sample_release(const sample *held) {
    for (size_t i = 0; i < held->input_count; i++)
        tensor_release(&held->inputs[i]);
}

static sard_status copy_input(tensor *copy, const tensor *given, size_t index, sard_error *error) {
    if (!given || given->kind == SARD_KIND_NONE) {
        copy->kind = SARD_KIND_NONE;
        return SARD_OK;
    }
    if (given->device)
        return fail(error, SARD_INVALID_ARGUMENT, "a sample must be in the host's memory");
    TRY(tensor_clone(copy, given, NULL, error));
    if (copy->kind != SARD_KIND_TENSOR || !type_is_float(copy->type))
        return SARD_OK;
    for (int64_t i = 0, count = tensor_count(copy); i < count; i++) {
        double number = element_float64(copy->type, copy->data, i);
        if (!isfinite(number))
            return fail(error, SARD_INVALID_ARGUMENT,
                        "input %zu holds %s at element %" PRId64 ", but a sample must be finite",
                        index, isnan(number) ? "NaN" : "an infinity", i);
    }
    return SARD_OK;
}

sard_status sample_create(arena *memory, const tensor *const *inputs, size_t input_count,
                          sample **result, sard_error *error) {
    sample *added = arena_allocate(memory, sizeof *added);
    if (!added || !(added->inputs = arena_array(memory, input_count, sizeof(tensor))))
        return fail_memory(error);
    added->input_count = input_count;
    for (size_t i = 0; i < input_count; i++) {
        sard_status status = copy_input(&added->inputs[i], inputs[i], i, error);
        if (status != SARD_OK) {
            sample_release(added);
            return status;
        }
    }
    *result = added;
    return SARD_OK;
}
