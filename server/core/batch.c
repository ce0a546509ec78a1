#include "server/core/batch.h"

#include "frontend/layout.h"

#include <stdlib.h>
#include <string.h>

static sard_status check_port(const sard_port *port, const char *role, sard_error *error) {
    bool has_rows = port->rank < 0 || (port->rank > 0 && port->shape[0] < 0);
    if (port->kind == SARD_KIND_MAP || (port->kind == SARD_KIND_TENSOR && !has_rows))
        return fail(error, SARD_UNSUPPORTED,
                    "batching is refused: %s '%s' has no first axis that may vary", role,
                    port->name);
    return SARD_OK;
}

sard_status batch_check_model(const sard_model *model, sard_error *error) {
    const sard_port *port;
    for (size_t i = 0; (port = sard_model_input(model, i)) && !port->has_default; i++)
        TRY(check_port(port, "input", error));
    for (size_t i = 0; (port = sard_model_output(model, i)); i++)
        TRY(check_port(port, "output", error));
    const char *reason = NULL;
    if (sard_model_rows(model, &reason) == SARD_ROWS_SHARE_SCALE)
        return fail(error, SARD_UNSUPPORTED,
                    "batching is refused: %s, so each answer would depend on the other requests",
                    reason);
    return SARD_OK;
}

static bool has_rows_of_bytes(const sard_tensor *tensor) {
    return sard_tensor_kind(tensor) == SARD_KIND_TENSOR && sard_tensor_rank(tensor) > 0 &&
           sard_type_bits(sard_tensor_type(tensor)) >= 8;
}

int64_t batch_rows(const exchange *job) {
    int64_t rows = 0;
    for (size_t i = 0; i < sard_model_input_count(job->model); i++) {
        const sard_tensor *input = job->inputs[i];
        if (!input)
            continue;
        if (sard_model_input(job->model, i)->has_default || !has_rows_of_bytes(input) ||
            sard_tensor_count(input) == 0 || (rows && sard_tensor_shape(input)[0] != rows))
            return 0;
        rows = sard_tensor_shape(input)[0];
    }
    return rows;
}

bool batch_can_join(const exchange *a, const exchange *b) {
    for (size_t i = 0; i < sard_model_input_count(a->model); i++) {
        const sard_tensor *left = a->inputs[i], *right = b->inputs[i];
        if (!left != !right)
            return false;
        if (left && (sard_tensor_rank(left) != sard_tensor_rank(right) ||
                     memcmp(sard_tensor_shape(left) + 1, sard_tensor_shape(right) + 1,
                            (size_t)(sard_tensor_rank(left) - 1) * sizeof(int64_t)) != 0))
            return false;
    }
    return true;
}

static size_t dense_bytes(const sard_tensor *tensor) {
    return sard_tensor_count(tensor) * (size_t)(sard_type_bits(sard_tensor_type(tensor)) / 8);
}

/* The strings of the result point into the requests' own inputs. */
static sard_status join_input(const exchange *first, size_t index, int64_t rows,
                              sard_tensor **joined, sard_error *error) {
    tensor_shape shape = shape_of(first->inputs[index]);
    shape.sizes[0] = rows;
    TRY(sard_tensor_create(sard_tensor_type(first->inputs[index]), shape.rank, shape.sizes, NULL,
                           joined, error));
    char *next = sard_tensor_data(*joined);
    for (const exchange *job = first; job; job = job->next)
        next = mempcpy(next, sard_tensor_data(job->inputs[index]), dense_bytes(job->inputs[index]));
    return SARD_OK;
}

static sard_status take_items(const sard_tensor *sequence, int64_t first, int64_t count,
                              sard_tensor **result, sard_error *error) {
    const sard_tensor **items = calloc((size_t)count, sizeof(sard_tensor *));
    if (!items)
        return OUT_OF_MEMORY(error);
    for (int64_t i = 0; i < count; i++)
        items[i] = sard_tensor_item(sequence, (size_t)(first + i));
    sard_status status = sard_tensor_create_sequence(sard_tensor_type(sequence), items,
                                                     (size_t)count, result, error);
    free(items);
    return status;
}

static sard_status split_output(exchange *first, size_t index, int64_t rows,
                                const sard_tensor *whole, sard_error *error) {
    /* A classifier's probabilities are a sequence of maps, one for each row. */
    bool is_maps = sard_tensor_kind(whole) == SARD_KIND_SEQUENCE && sard_tensor_count(whole) > 0 &&
                   sard_tensor_kind(sard_tensor_item(whole, 0)) == SARD_KIND_MAP;
    if ((!is_maps && !has_rows_of_bytes(whole)) || sard_tensor_shape(whole)[0] != rows)
        return fail(error, SARD_UNSUPPORTED, "an output's first axis is not the batch");
    tensor_shape shape = shape_of(whole);
    int64_t row = 0;
    for (exchange *job = first; job; job = job->next, row += shape.sizes[0]) {
        shape.sizes[0] = batch_rows(job);
        if (!job->is_wanted[index])
            continue;
        if (is_maps)
            TRY(take_items(whole, row, shape.sizes[0], &job->outputs[index], error));
        else
            TRY(sard_tensor_create(sard_tensor_type(whole), shape.rank, shape.sizes,
                                   (const char *)sard_tensor_data(whole) +
                                       dense_bytes(whole) / (size_t)rows * (size_t)row,
                                   &job->outputs[index], error));
    }
    return SARD_OK;
}

static sard_status run_joined(sard_context *context, exchange *first, exchange *joined,
                              sard_error *error) {
    size_t input_count = sard_model_input_count(first->model);
    size_t output_count = sard_model_output_count(first->model);
    int64_t rows = 0;
    for (const exchange *job = first; job; job = job->next) {
        rows += batch_rows(job);
        for (size_t i = 0; i < output_count; i++)
            joined->is_wanted[i] |= job->is_wanted[i];
    }
    for (size_t i = 0; i < input_count; i++)
        if (first->inputs[i])
            TRY(join_input(first, i, rows, &joined->inputs[i], error));
    TRY(sard_run_wanted(context, (const sard_tensor *const *)joined->inputs, input_count,
                        joined->outputs, joined->is_wanted, output_count, error));
    for (size_t i = 0; i < output_count; i++) {
        if (!joined->is_wanted[i])
            continue;
        TRY(exchange_make_output_dense(joined, i, error));
        TRY(split_output(first, i, rows, joined->outputs[i], error));
    }
    return SARD_OK;
}

sard_status batch_run(sard_context *context, exchange *first, sard_error *error) {
    exchange *joined = exchange_create(first->signature, NULL);
    if (!joined)
        return OUT_OF_MEMORY(error);
    sard_status status = run_joined(context, first, joined, error);
    exchange_free(joined);
    for (exchange *job = first; status != SARD_OK && job; job = job->next) {
        for (size_t i = 0; i < sard_model_output_count(job->model); i++) {
            sard_tensor_release(job->outputs[i]);
            job->outputs[i] = NULL;
        }
    }
    return status;
}
