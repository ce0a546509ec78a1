/* One call of a custom operator's kernel, and what the kernel may ask for during it. */
#include "onnxruntime/operators/operator.h"
#include "onnxruntime/values/type_info.h"
#include "session/run/handle.h"

struct OrtKernelContext {
    const op_call *call;
    const logger *log;
    OrtValue **inputs;
    OrtValue **outputs; /* NULL until the kernel asks for one */
    atomic_bool is_in_parallel_loop;
    atomic_int refusal; /* why an output could not be allocated; else SARD_OK */
};

OrtStatus *value_sharing(const tensor *t, OrtValue **result) {
    tensor shared = tensor_share(t), *handle;
    sard_error error;
    CHECK(status_of(tensor_to_handle(&shared, &handle, &error), &error));
    return value_create(handle, host_place(), result);
}

OrtStatus *KernelContext_GetInputCount(const OrtKernelContext *context, size_t *result) {
    NEED(context, result);
    *result = (size_t)context->call->input_count;
    return NULL;
}

OrtStatus *KernelContext_GetOutputCount(const OrtKernelContext *context, size_t *result) {
    NEED(context, result);
    *result = (size_t)context->call->output_count;
    return NULL;
}

/* An input that the node does not have is NULL, and so is such an output. */
OrtStatus *KernelContext_GetInput(const OrtKernelContext *context, size_t index,
                                  const OrtValue **result) {
    NEED(context, result);
    *result = index < (size_t)context->call->input_count ? context->inputs[index] : NULL;
    return NULL;
}

static OrtStatus *allocate_output(OrtKernelContext *context, size_t index, const tensor *wanted) {
    const op_call *call = context->call;
    const tensor *facts = &call->node->outputs[index]->facts;
    if (plugin_contradicts(facts, wanted))
        return status_invalid("output %zu cannot have the shape %s, because the kernel's shape "
                              "callback made it %s",
                              index, SHAPE_OF(wanted), SHAPE_OF(facts));
    tensor *output = call->outputs[index];
    tensor_release(output);
    tensor_set_shape(output, wanted->rank, wanted->shape);
    sard_error error;
    sard_status status = tensor_allocate(output, call->runtime->account, &error);
    if (status != SARD_OK) {
        context->refusal = (int)status;
        return status_of(status, &error);
    }
    for (int64_t i = 0; output->type == SARD_STRING && i < tensor_count(output); i++)
        ((sard_string *)output->data)[i] = (sard_string){.data = ""};
    return value_sharing(output, &context->outputs[index]);
}

OrtStatus *KernelContext_GetOutput(OrtKernelContext *context, size_t index, const int64_t *shape,
                                   size_t rank, OrtValue **result) {
    NEED(context, result);
    *result = NULL;
    if (index >= (size_t)context->call->output_count)
        return NULL;
    const tensor *output = context->call->outputs[index];
    tensor wanted = {0};
    CHECK(tensor_from_abi(shape, rank, element_to_abi(output->type), &wanted));
    if (!context->outputs[index])
        CHECK(allocate_output(context, index, &wanted));
    if (!tensor_same_shape(output, &wanted))
        return status_invalid("output %zu has the shape %s already, not %s", index,
                              SHAPE_OF(output), SHAPE_OF(&wanted));
    *result = context->outputs[index];
    return NULL;
}

OrtStatus *KernelContext_GetLogger(const OrtKernelContext *context, const OrtLogger **result) {
    NEED(context, result);
    *result = (const OrtLogger *)context->log;
    return NULL;
}

OrtStatus *KernelContext_GetAllocator(const OrtKernelContext *context, const OrtMemoryInfo *place,
                                      OrtAllocator **result) {
    NEED(context, place);
    if (!place_is_host(place))
        return status_invalid("a custom operator runs on the CPU, and has no memory '%s'",
                              place->name);
    return GetAllocatorWithDefaultOptions(result);
}

/* The kernel frees the block, with the allocator for that memory. */
OrtStatus *KernelContext_GetScratchBuffer(const OrtKernelContext *context,
                                          const OrtMemoryInfo *place, size_t size, void **result) {
    OrtAllocator *from;
    CHECK(KernelContext_GetAllocator(context, place, &from));
    return AllocatorAlloc(from, size, result);
}

/* A kernel on the CPU has no stream, and none of a provider's other resources. */

OrtStatus *KernelContext_GetGPUComputeStream(const OrtKernelContext *context, void **result) {
    NEED(context, result);
    *result = NULL;
    return NULL;
}

OrtStatus *KernelContext_GetResource(const OrtKernelContext *context, int version, int id,
                                     void **result) {
    NEED(context, result);
    *result = NULL;
    return status_invalid("a custom operator runs on the CPU, and has no resource %d of version %d",
                          id, version);
}

/* Parallel loops ----------------------------------------------------------------------------- */

typedef struct loop_part {
    parallel_function function;
    void *user;
    int64_t begin, end;
    _Atomic(OrtStatus *) *first_failure;
} loop_part;

static OrtStatus *call_for_each(void *argument) {
    const loop_part *part = argument;
    for (int64_t i = part->begin; i < part->end; i++)
        part->function(part->user, (size_t)i);
    return NULL;
}

static void run_part(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    loop_part part = *(const loop_part *)arguments;
    part.begin = begin;
    part.end = end;
    OrtStatus *status = status_catching(call_for_each, &part), *none = NULL;
    if (status && !atomic_compare_exchange_strong(part.first_failure, &none, status))
        ReleaseStatus(status);
}

/* The loop runs to its end even if the run is cancelled, because the kernel relies on that. A loop
 * inside another runs on the thread that starts it. */
OrtStatus *KernelContext_ParallelFor(const OrtKernelContext *shown, parallel_function function,
                                     size_t count, size_t most_batches, void *user) {
    NEED(shown, function);
    if (count > INT64_MAX / 2)
        return status_invalid("a parallel loop cannot have %zu iterations", count);
    if (count == 0)
        return NULL;
    OrtKernelContext *context = (OrtKernelContext *)shown;
    _Atomic(OrtStatus *) failure = NULL;
    loop_part whole = {.function = function, .user = user, .first_failure = &failure};
    if (atomic_exchange(&context->is_in_parallel_loop, true)) {
        run_part(&whole, 0, (int64_t)count, 0);
        return failure;
    }
    thread_pool pool = {.threads = context->call->runtime->pool->threads};
    size_t batches = most_batches ? most_batches : (size_t)pool.threads * 64;
    thread_pool_start(&pool);
    parallel_ranges(&pool, (int64_t)count, (int64_t)((count - 1) / batches + 1), run_part, &whole);
    context->is_in_parallel_loop = false;
    return failure;
}

/* The call ----------------------------------------------------------------------------------- */

static OrtStatus *call_kernel(void *argument) {
    OrtKernelContext *context = argument;
    const op_call *call = context->call;
    for (int i = 0; i < call->input_count; i++)
        if (call->inputs[i])
            CHECK(value_sharing(call->inputs[i], &context->inputs[i]));
    const OrtKernelInfo *info = call->parameters;
    const OrtCustomOp *f = &info->kernel->functions;
    if (!f->KernelCompute)
        return f->KernelComputeV2(info->state, context);
    f->KernelCompute(info->state, context);
    return NULL;
}

/* The bytes of strings move from the OrtValue to the run. */
static sard_status finish_output(const OrtKernelContext *context, int index) {
    const op_call *call = context->call;
    tensor *output = call->outputs[index];
    if (!context->outputs[index]) {
        if (call->node->outputs[index]->use_count > 0)
            return op_fail(call, "its kernel did not set output %d", index);
        tensor_release(output);
        tensor_set_shape(output, 1, (int64_t[]){0});
        return op_allocate(call, index);
    }
    sard_string *strings = output->data;
    for (int64_t i = 0; output->type == SARD_STRING && i < tensor_count(output); i++) {
        strings[i].data = arena_text(&call->runtime->strings, strings[i].data, strings[i].length);
        if (!strings[i].data)
            return fail_memory(call->error);
    }
    return SARD_OK;
}

sard_status custom_compute(const op_call *call) {
    int count = call->input_count + call->output_count;
    OrtValue **values = op_scratch(call, count, sizeof(OrtValue *));
    if (!values)
        return fail_memory(call->error);
    OrtKernelContext context = {.call = call,
                                .log = logger_current(),
                                .inputs = values,
                                .outputs = values + call->input_count};
    OrtStatus *failure = status_catching(call_kernel, &context);
    sard_status kind = context.refusal ? (sard_status)context.refusal : SARD_INVALID_ARGUMENT;
    sard_status status = status_take(failure, kind, call->error);
    for (int i = 0; status == SARD_OK && i < call->output_count; i++)
        status = finish_output(&context, i);
    for (int i = 0; i < count; i++)
        ReleaseValue(values[i]);
    return status == SARD_OK ? op_poll(call) : status;
}
