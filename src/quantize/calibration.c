#include "quantize/calibration.h"

#include "plan/run/executor.h"
#include "quantize/weights.h"

const tensor *sample_input(const sample *given, int index) {
    static const tensor absent = {.kind = SARD_KIND_NONE};
    return (size_t)index < given->input_count ? &given->inputs[index] : &absent;
}

static sard_status watch(calibration *self, graph *g, value *v, int *count, sard_error *error) {
    if (self->seen[v->id])
        return SARD_OK;
    if (!(self->seen[v->id] = arena_allocate(&self->memory, sizeof(histogram))))
        return fail_memory(error);
    node_set_input(g->results, (*count)++, v);
    return SARD_OK;
}

static sard_status watch_depth(calibration *self, const node *matmul, sard_error *error) {
    weight_axes axes;
    float **squares = &self->squares[matmul->inputs[0]->id];
    if (*squares || !is_plain_matmul(matmul) || !weight_axes_of(matmul, 1, &axes))
        return SARD_OK;
    self->depths[matmul->inputs[0]->id] = matmul->inputs[1]->facts.shape[axes.depth];
    *squares =
        arena_array(&self->memory, (size_t)self->depths[matmul->inputs[0]->id], sizeof(float));
    return *squares ? SARD_OK : fail_memory(error);
}

/* Makes the watched values the graph's only outputs. */
static sard_status expose_layers(calibration *self, graph *g, sard_error *error) {
    self->seen = arena_array(&self->memory, (size_t)g->value_count, sizeof(histogram *));
    self->squares = arena_array(&self->memory, (size_t)g->value_count, sizeof(float *));
    self->depths = arena_array(&self->memory, (size_t)g->value_count, sizeof *self->depths);
    if (!self->seen || !self->squares || !self->depths || !node_resize_inputs(g->results, 0) ||
        !node_resize_inputs(g->results, g->value_count))
        return fail_memory(error);
    self->value_count = g->value_count;
    int count = 0;
    for (node *n = g->first; n; n = n->next) {
        if (is_integer_candidate(n)) {
            TRY(watch(self, g, n->inputs[0], &count, error));
            TRY(watch(self, g, n->outputs[0], &count, error));
            TRY(watch_depth(self, n, error));
        }
    }
    if (!node_resize_inputs(g->results, count))
        return fail_memory(error);
    graph_remove_dead_nodes(g);
    g->module->output_count = 0;
    return SARD_OK;
}

static sard_status record(calibration *self, const value *v, const tensor *contents,
                          sard_error *error) {
    tensor dense = tensor_is_dense(contents) ? tensor_share(contents) : (tensor){0};
    if (!tensor_is_dense(contents))
        TRY(tensor_clone(&dense, contents, self->memory.account, error));
    histogram_add(self->seen[v->id], dense.data, tensor_count(&dense));
    const float *numbers = dense.data;
    float *squares = self->squares[v->id];
    int64_t depth = self->depths[v->id], count = tensor_count(&dense);
    for (int64_t first = 0; squares && first + depth <= count; first += depth)
        for (int64_t k = 0; k < depth; k++)
            squares[k] += numbers[first + k] * numbers[first + k];
    tensor_release(&dense);
    return SARD_OK;
}

static sard_status run_samples(calibration *self, const graph *g, executor *runner,
                               thread_pool *pool, const sample *samples, sard_error *error) {
    const tensor **inputs = arena_array(&self->memory, (size_t)g->input_count, sizeof(tensor *));
    tensor *outputs = arena_array(&self->memory, (size_t)g->results->input_count, sizeof *outputs);
    if (!inputs || !outputs)
        return fail_memory(error);
    sard_status status = SARD_OK;
    for (size_t number = 1; samples && status == SARD_OK; samples = samples->next, number++) {
        for (int i = 0; i < g->input_count; i++)
            inputs[i] = sample_input(samples, i);
        thread_pool_start(pool);
        status = executor_run(runner, inputs, NULL, outputs, error);
        if (status != SARD_OK) {
            error_prefix(error, "calibration sample %zu", number);
            break;
        }
        for (int i = 0; i < g->results->input_count; i++) {
            if (status == SARD_OK)
                status = record(self, g->results->inputs[i], &outputs[i], error);
            tensor_release(&outputs[i]);
        }
    }
    return status;
}

sard_status calibrate(module *twin, const program_options *options, thread_pool *pool,
                      const sample *samples, calibration *result, sard_error *error) {
    sard_status status = expose_layers(result, twin->main, error);
    if (status != SARD_OK || twin->main->results->input_count == 0) {
        module_destroy(twin);
        return status;
    }
    program *prepared;
    TRY(program_create(twin, options, &prepared, error));
    profile unused = {0};
    executor *runner = NULL;
    status = executor_create(prepared, pool, &unused, &runner, error);
    if (status == SARD_OK)
        status = run_samples(result, twin->main, runner, pool, samples, error);
    executor_destroy(runner);
    program_destroy(prepared);
    return status;
}

const histogram *calibration_of(const calibration *self, const graph *owner, const value *v) {
    return owner == owner->module->main && v->id < self->value_count ? self->seen[v->id] : NULL;
}

const float *calibration_squares(const calibration *self, const value *v) {
    return v->id < self->value_count ? self->squares[v->id] : NULL;
}
