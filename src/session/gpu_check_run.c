/* Runs the self-check's cases on the device and on the CPU, and compares the results. */
#include "cpu/cpu.h"
#include "gpu/gpu.h"
#include "gpu/tactics/choices.h"
#include "plan/run/executor.h"
#include "session/gpu_check.h"
#include "session/gpu_check_cases.h"
#include "session/gpu_check_quantized.h"

#include <math.h>

typedef struct checker {
    const gpu_device *gpu;
    const provider *const *providers; /* the GPU's, the CPU's and NULL */
    unsigned excluded_tactics;
    bool differs;
    sard_error *error;

    /* These describe the present case. The CPU computes `expected` in float32 for every type. */
    const check_case *current;
    tensor input, expected;
    program *prepared;
} checker;

static sard_status build_case(const checker *c, module *unit) {
    graph *g = unit->main = graph_create(unit, "self-check", 1);
    if (!g || !(g->inputs = arena_array(&unit->memory, 1, sizeof(value *))) ||
        !(g->inputs[0] = graph_add_value(g, "x")))
        return fail_memory(c->error);
    g->input_count = 1;
    g->inputs[0]->facts.type = c->input.type;
    tensor_set_shape(&g->inputs[0]->facts, c->input.rank, c->input.shape);
    builder b = {.owner = g, .name = "self-check", .error = c->error};
    node_set_input(g->results, 0, c->current->make(&b, g->inputs[0]));
    return b.status;
}

static void release_program(checker *c) {
    program_destroy(c->prepared);
    c->prepared = NULL;
    tensor_release(&c->input);
}

/* Replaces the input and the program. Nothing is autotuned, which would hide a wrong tactic. */
static sard_status prepare(checker *c, sard_type type, const provider *const *providers) {
    release_program(c);
    const int64_t *shape = c->current->shape;
    c->input = (tensor){.type = type};
    tensor_set_shape(&c->input, shape[3] ? 4 : shape[2] ? 3 : 2, shape);
    c->input.shape[0] *= c->current->fills_device ? c->gpu->processors : 1;
    TRY(tensor_allocate(&c->input, NULL, c->error));
    fill_randomly(&c->input, 0);
    module *unit = module_create(NULL);
    sard_status status = unit ? build_case(c, unit) : fail_memory(c->error);
    if (status != SARD_OK) {
        module_destroy(unit);
        return status;
    }
    program_options options = {.providers = providers, .fuses = true};
    return program_create(unit, &options, &c->prepared, c->error);
}

/* Gives the result as a dense float32 tensor, which the caller releases also on failure. */
static sard_status run(checker *c, tensor *result) {
    thread_pool pool = {.threads = 1};
    profile log = {0};
    executor *runner;
    TRY(executor_create(c->prepared, &pool, &log, &runner, c->error));
    tensor output = {0}, dense = {0};
    sard_status status =
        executor_run(runner, (const tensor *[]){&c->input}, NULL, &output, c->error);
    if (status == SARD_OK)
        status = tensor_clone(&dense, &output, NULL, c->error);
    tensor_release(&output);
    executor_destroy(runner);
    TRY(status);
    *result = (tensor){.type = SARD_FLOAT32};
    tensor_set_shape(result, dense.rank, dense.shape);
    status = tensor_allocate(result, NULL, c->error);
    if (status == SARD_OK)
        elements_convert(SARD_FLOAT32, result->data, dense.type, dense.data, tensor_count(&dense));
    tensor_release(&dense);
    return status;
}

/* The tolerance is relative to the largest expected element. NaN never passes. */
static sard_status compare(checker *c, const tensor *actual) {
    const float *got = actual->data, *wanted = c->expected.data;
    int64_t count = tensor_count(&c->expected);
    float largest = 0;
    for (int64_t i = 0; i < count; i++)
        largest = fabsf(wanted[i]) > largest ? fabsf(wanted[i]) : largest;
    float tolerance = largest * (c->input.type == SARD_FLOAT32   ? 1e-4F
                                 : c->input.type == SARD_FLOAT16 ? 5e-3F
                                                                 : 4e-2F);
    for (int64_t i = 0; i < count; i++) {
        if (!(fabsf(got[i] - wanted[i]) <= tolerance)) {
            c->differs = true;
            return fail(c->error, SARD_PROVIDER_ERROR,
                        "element %" PRId64 " is %g, but the CPU gives %g", i, got[i], wanted[i]);
        }
    }
    return SARD_OK;
}

static sard_status check_tactic(checker *c, tactic_number tactic, int variant) {
    gpu_force_tactic(c->prepared, tactic, variant);
    tensor actual = {0};
    sard_status status = run(c, &actual);
    if (status == SARD_OK)
        status = compare(c, &actual);
    tensor_release(&actual);
    if (status != SARD_OK)
        error_prefix(c->error, "%s in %s%s%s", c->current->name, sard_type_name(c->input.type),
                     c->current->tactics ? " on the tactic " : "",
                     c->current->tactics ? tactic_names[tactic] : "");
    return status;
}

/* The first variant of `mma` only chooses among the others. */
static sard_status check_variants(checker *c, tactic_number tactic) {
    if (c->current->tries_fusion)
        return check_tactic(c, tactic, c->gpu->tactics[tactic]->first_fused_variant);
    if (tactic != TACTIC_MMA || !c->current->tries_variants)
        return check_tactic(c, tactic, 0);
    for (int variant = 1; variant < c->gpu->tactics[tactic]->variant_count; variant++)
        if (!(c->current->skipped_variants >> variant & 1))
            TRY(check_tactic(c, tactic, variant));
    return SARD_OK;
}

static sard_status check_type(checker *c, sard_type type) {
    TRY(prepare(c, type, c->providers));
    TRY(check_tactic(c, TACTIC_TILED, 0));
    unsigned others = c->gpu->tactics ? c->current->tactics & ~c->excluded_tactics : 0;
    for (int tactic = 0; tactic < TACTIC_COUNT; tactic++)
        if (others >> tactic & 1 &&
            (tactic != TACTIC_MMA || type != SARD_FLOAT32 || c->current->is_quantized))
            TRY(check_variants(c, tactic));
    return SARD_OK;
}

static sard_status check_current_case(checker *c) {
    TRY(prepare(c, SARD_FLOAT32, c->providers + 1));
    TRY(run(c, &c->expected));
    TRY(check_type(c, SARD_FLOAT32));
    if (!c->current->is_quantized)
        TRY(check_type(c, SARD_FLOAT16));
    return c->current->tries_bfloat16 ? check_type(c, SARD_BFLOAT16) : SARD_OK;
}

typedef struct guarded_memory {
    index_fault fault;
    float output;
} guarded_memory;

static sard_status run_guard(checker *c, stream *queue, guarded_memory *on_device) {
    const device *where = queue->owner;
    guarded_memory seen = {.fault = {.is_set = 1}};
    tensor output = {.type = SARD_FLOAT32, .data = &on_device->output, .device = where};
    fault_guard work = {.faults = &on_device->fault,
                        .fault_count = 1,
                        .plan = 1,
                        .outputs = (const tensor *[]){&output},
                        .output_count = 1};
    TRY(where->upload(queue, on_device, &seen, sizeof seen, c->error));
    TRY(where->guard(queue, &work, c->error));
    TRY(where->download(queue, &seen, on_device, sizeof seen, c->error));
    c->differs = !isnan(seen.output) || queue->report->plan != work.plan;
    return c->differs ? fail(c->error, SARD_PROVIDER_ERROR, "a queued run's guard missed a fault")
                      : SARD_OK;
}

/* Only a queued run launches the guard, so no case reaches it. */
static sard_status check_guard(checker *c) {
    const device *where = &c->gpu->base;
    stream *queue;
    buffer *memory = NULL;
    TRY(where->open_stream(where, NULL, &queue, c->error));
    sard_status status =
        device_buffer_create(where, NULL, sizeof(guarded_memory), &memory, c->error);
    if (status == SARD_OK)
        status = run_guard(c, queue, memory->data);
    where->close_stream(queue);
    buffer_release(memory);
    return status;
}

sard_status gpu_check_run_cases(const gpu_device *gpu, unsigned excluded_tactics, bool *differs,
                                sard_error *error) {
    provider accelerator;
    const provider *providers[3] = {&accelerator};
    TRY(gpu_provider_open(gpu, &accelerator, error));
    tactic_table forced = {0};
    accelerator.tactics = gpu->tactics ? &forced : NULL;
    TRY(cpu_provider_open(&providers[1], error));
    checker c = {
        .gpu = gpu, .providers = providers, .excluded_tactics = excluded_tactics, .error = error};
    sard_status status = SARD_OK;
    for (size_t i = 0; status == SARD_OK && (c.current = gpu_check_case(i)); i++) {
        status = check_current_case(&c);
        release_program(&c);
        tensor_release(&c.expected);
    }
    if (status == SARD_OK && gpu->base.guard)
        status = check_guard(&c);
    *differs = c.differs;
    return status;
}
