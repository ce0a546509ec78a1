#include "quantize/trial.h"

#include "optimize/optimize.h"
#include "plan/run/executor.h"

#include <math.h>

/* No more samples are taken once their outputs fill this much. */
#define MOST_EXPECTED_BYTES ((size_t)128 << 20)

/* Stands for an error without bound, so that errors can still be subtracted. */
#define LARGEST_ERROR 1e3

typedef struct ratio {
    double error, size;
} ratio;

/* The arrays have an entry for each input or output of the model. */
typedef struct runner {
    arena memory;
    program *prepared;
    executor *runs;
    profile unused;
    const tensor **inputs;
    tensor *outputs;
    ratio *sums;
} runner;

sard_status trial_prepare(const conversion *job, layer_list *list, program **result,
                          sard_error *error) {
    module *twin;
    int count;
    sard_status status = job->load_twin(job->source, job->account, &twin, error);
    if (status == SARD_OK && list)
        status = layers_apply(list, twin, &count, error);
    if (status == SARD_OK)
        status = lower_for_provider(twin, OPTIMIZE_ALL, false, error);
    if (status == SARD_OK)
        status = optimize_module(twin, OPTIMIZE_ALL, error);
    if (status == SARD_OK)
        return program_create(twin, job->preparing, result, error);
    module_destroy(twin);
    return status;
}

static sard_status runner_open(runner *r, const conversion *job, layer_list *list,
                               sard_error *error) {
    *r = (runner){.memory.account = job->account};
    TRY(trial_prepare(job, list, &r->prepared, error));
    const module *unit = r->prepared->unit;
    r->inputs = arena_array(&r->memory, unit->input_count, sizeof(tensor *));
    r->outputs = arena_array(&r->memory, unit->output_count, sizeof *r->outputs);
    r->sums = arena_array(&r->memory, unit->output_count, sizeof *r->sums);
    if (!r->inputs || !r->outputs || !r->sums)
        return fail_memory(error);
    return executor_create(r->prepared, job->pool, &r->unused, &r->runs, error);
}

static void runner_close(runner *r) {
    executor_destroy(r->runs);
    program_destroy(r->prepared);
    arena_destroy(&r->memory);
}

/* Fills `kept` with dense copies of the outputs that are compared. */
static sard_status run_sample(const trials *self, runner *r, const sample *given, tensor *kept,
                              sard_error *error) {
    const conversion *job = self->job;
    for (int i = 0; i < r->prepared->unit->main->input_count; i++)
        r->inputs[i] = sample_input(given, i);
    thread_pool_start(job->pool);
    executor_set_random(r->runs, (random_origin){.has_seed = true});
    TRY(executor_run(r->runs, r->inputs, NULL, r->outputs, error));
    sard_status status = SARD_OK;
    for (int i = 0; i < self->output_count; i++) {
        tensor *output = &r->outputs[i];
        if (status == SARD_OK && (job->logits < 0 || i == job->logits) &&
            output->kind == SARD_KIND_TENSOR && output->type == SARD_FLOAT32)
            status = tensor_clone(&kept[i], output, job->account, error);
        tensor_release(output);
    }
    return status;
}

static sard_status keep_expected(trials *self, runner *r, sard_error *error) {
    self->output_count = (int)r->prepared->unit->output_count;
    /* One more row holds a trial's own outputs. */
    self->expected = memory_allocate_zeroed(
        self->job->account, (MOST_TRIAL_SAMPLES + 1) * sizeof(tensor) * (size_t)self->output_count);
    if (!self->expected)
        return fail_memory(error);
    int64_t total = 0, index = 0;
    size_t bytes = 0;
    for (const sample *next = self->job->samples; next; next = next->next)
        total++;
    for (const sample *next = self->job->samples; next && bytes < MOST_EXPECTED_BYTES;
         next = next->next) {
        if (index++ * MOST_TRIAL_SAMPLES < self->sample_count * total ||
            self->sample_count == MOST_TRIAL_SAMPLES)
            continue;
        tensor *kept = self->expected + (int64_t)self->sample_count * self->output_count;
        self->samples[self->sample_count++] = next;
        sard_status status = run_sample(self, r, next, kept, error);
        if (status != SARD_OK) {
            if (!self->job->are_samples_invented)
                error_prefix(error, "calibration sample %" PRId64, index);
            return status;
        }
        for (int i = 0; i < self->output_count; i++)
            bytes += kept[i].data ? tensor_bytes(&kept[i]) : 0;
    }
    return SARD_OK;
}

sard_status trials_start(trials *self, sard_error *error) {
    runner r;
    sard_status status = runner_open(&r, self->job, NULL, error);
    if (status == SARD_OK)
        status = keep_expected(self, &r, error);
    runner_close(&r);
    return status;
}

/* Adds nothing for a row of which float32 itself gives no distribution. */
static void add_divergence(const float *wanted, const float *got, int64_t count, ratio *sum) {
    float wanted_peak = -INFINITY, got_peak = -INFINITY;
    for (int64_t i = 0; i < count; i++) {
        wanted_peak = wanted[i] > wanted_peak ? wanted[i] : wanted_peak;
        got_peak = got[i] > got_peak ? got[i] : got_peak;
    }
    double wanted_total = 0, got_total = 0, gap = 0;
    for (int64_t i = 0; i < count; i++) {
        float left = wanted[i] - wanted_peak, right = got[i] - got_peak, odds = expf(left);
        wanted_total += odds;
        got_total += expf(right);
        gap += odds > 0 ? odds * (left - right) : 0;
    }
    if (!(wanted_total >= 1))
        return;
    sum->error += gap / wanted_total + log(got_total / wanted_total);
    sum->size++;
}

static void add_squares(const float *wanted, const float *got, int64_t count, ratio *sum) {
    for (int64_t i = 0; i < count; i++) {
        double number = wanted[i], miss = got[i] - number;
        if (isfinite(number)) {
            sum->error += miss * miss;
            sum->size += number * number;
        }
    }
}

/* An output whose size depends on the data, as a list of detections does, may not be comparable. */
static void compare(const tensor *wanted, const tensor *got, bool are_logits, ratio *sum) {
    if (!wanted->data || !got->data || !tensor_same_shape(wanted, got))
        return;
    int64_t count = tensor_count(wanted);
    int64_t row = are_logits ? wanted->shape[wanted->rank - 1] : count;
    for (int64_t first = 0; first < count; first += row)
        (are_logits ? add_divergence : add_squares)((const float *)wanted->data + first,
                                                    (const float *)got->data + first, row, sum);
}

sard_status trial_measure(const trials *self, layer_list *list, double *result, sard_error *error) {
    runner r;
    sard_status status = runner_open(&r, self->job, list, error);
    tensor *got = self->expected + (int64_t)MOST_TRIAL_SAMPLES * self->output_count;
    for (int s = 0; s < self->sample_count && status == SARD_OK; s++) {
        status = run_sample(self, &r, self->samples[s], got, error);
        for (int i = 0; i < self->output_count; i++) {
            compare(&self->expected[s * self->output_count + i], &got[i], i == self->job->logits,
                    &r.sums[i]);
            tensor_release(&got[i]);
        }
    }
    *result = -1;
    for (int i = 0; i < self->output_count && status == SARD_OK; i++)
        if (r.sums[i].size > 0)
            *result = fmax(*result, fabs(fmin(r.sums[i].error / r.sums[i].size, LARGEST_ERROR)));
    runner_close(&r);
    return status;
}

void trials_destroy(trials *self) {
    for (int i = 0; self->expected && i < self->sample_count * self->output_count; i++)
        tensor_release(&self->expected[i]);
    memory_free(self->expected);
}
