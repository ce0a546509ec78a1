/* The life of a kernel's state, and what the kernel may ask about its node. */
#include "onnxruntime/operators/operator.h"
#include "onnxruntime/pairs.h"
#include "ops/core/resolve.h"

#include <string.h>

/* Where a kernel has both versions of a function, the second may not be initialised. */
static OrtStatus *create_state(void *argument) {
    OrtKernelInfo *info = argument;
    const node *n = info->source;
    for (int i = 0; i < n->input_count; i++)
        if (n->inputs[i] && n->inputs[i]->is_constant)
            CHECK(value_sharing(&n->inputs[i]->facts, &info->constants[i]));
    const OrtCustomOp *op = info->kernel->source, *f = &info->kernel->functions;
    const OrtApi *api = api_base.GetApi(ONNXRUNTIME_API_VERSION);
    if (f->CreateKernel && (f->KernelCompute || !f->CreateKernelV2))
        info->state = f->CreateKernel(op, api, info);
    else
        CHECK(f->CreateKernelV2(op, api, info, &info->state));
    info->has_state = true;
    return NULL;
}

sard_status custom_start(node *n, sard_error *error) {
    arena *memory = &n->owner->module->memory;
    custom_operator *op = (custom_operator *)n->op->detail;
    OrtKernelInfo *info = arena_allocate(memory, sizeof *info);
    OrtValue **constants = arena_array(memory, (size_t)n->input_count, sizeof(OrtValue *));
    if (!info || !constants)
        return fail_memory(error);
    *info = (OrtKernelInfo){
        .next = op->started, .source = n, .log = *logger_current(), .constants = constants};
    op_call call;
    TRY(node_call(n, memory, &call, error));
    TRY(kernel_choose(&call, &info->kernel));
    for (int i = 0; i < n->output_count; i++)
        if (n->outputs[i]->facts.type == SARD_TYPE_UNKNOWN)
            return fail(error, SARD_UNSUPPORTED,
                        "the type of output %d follows neither from its kernel nor from its "
                        "inputs; make it an output of the graph, with a type",
                        i);
    n->parameters = op->started = info;
    return status_take(status_catching(create_state, info), SARD_INVALID_MODEL, error);
}

static OrtStatus *destroy_state(void *argument) {
    const OrtKernelInfo *info = argument;
    if (info->has_state && info->kernel->functions.KernelDestroy)
        info->kernel->functions.KernelDestroy(info->state);
    return NULL;
}

void custom_stop(const op_definition *op) {
    for (OrtKernelInfo *info = ((const custom_operator *)op->detail)->started; info;
         info = info->next) {
        ReleaseStatus(status_catching(destroy_state, info));
        for (int i = 0; i < info->source->input_count; i++)
            ReleaseValue(info->constants[i]);
    }
}

/* An info lasts as long as the kernel's state, so it serves as its own copy. */
OrtStatus *CopyKernelInfo(const OrtKernelInfo *info, OrtKernelInfo **result) {
    NEED(info, result);
    *result = (OrtKernelInfo *)info;
    return NULL;
}

void ReleaseKernelInfo(OrtKernelInfo *info) {
    (void)info;
}

static OrtStatus *give_name(const char *name, char *bytes, size_t *size) {
    return give_items(name, strlen(name) + 1, 1, bytes, size);
}

OrtStatus *KernelInfo_GetNodeName(const OrtKernelInfo *info, char *bytes, size_t *size) {
    NEED(info);
    return give_name(info->source->name, bytes, size);
}

OrtStatus *KernelInfo_GetOperatorDomain(const OrtKernelInfo *info, char *bytes, size_t *size) {
    NEED(info);
    return give_name(info->source->domain, bytes, size);
}

OrtStatus *KernelInfo_GetOperatorType(const OrtKernelInfo *info, char *bytes, size_t *size) {
    NEED(info);
    return give_name(info->source->op_type, bytes, size);
}

OrtStatus *KernelInfo_GetOperatorSinceVersion(const OrtKernelInfo *info, int *result) {
    NEED(info, result);
    *result = info->kernel->first_opset;
    return NULL;
}

OrtStatus *KernelInfo_GetInputCount(const OrtKernelInfo *info, size_t *result) {
    NEED(info, result);
    *result = (size_t)info->source->input_count;
    return NULL;
}

OrtStatus *KernelInfo_GetOutputCount(const OrtKernelInfo *info, size_t *result) {
    NEED(info, result);
    *result = (size_t)info->source->output_count;
    return NULL;
}

static OrtStatus *need_input(const OrtKernelInfo *info, size_t index) {
    NEED(info);
    if (index >= (size_t)info->source->input_count)
        return status_invalid("the node has no input %zu", index);
    return NULL;
}

static OrtStatus *need_output(const OrtKernelInfo *info, size_t index) {
    NEED(info);
    if (index >= (size_t)info->source->output_count)
        return status_invalid("the node has no output %zu", index);
    return NULL;
}

OrtStatus *KernelInfo_GetInputName(const OrtKernelInfo *info, size_t index, char *bytes,
                                   size_t *size) {
    CHECK(need_input(info, index));
    const value *input = info->source->inputs[index];
    return give_name(input ? input->name : "", bytes, size);
}

OrtStatus *KernelInfo_GetOutputName(const OrtKernelInfo *info, size_t index, char *bytes,
                                    size_t *size) {
    CHECK(need_output(info, index));
    return give_name(info->source->outputs[index]->name, bytes, size);
}

OrtStatus *KernelInfo_GetInputTypeInfo(const OrtKernelInfo *info, size_t index,
                                       OrtTypeInfo **result) {
    NEED(result);
    CHECK(need_input(info, index));
    if (!info->source->inputs[index])
        return status_format(ORT_INVALID_GRAPH, "input %zu is left out, so it has no type", index);
    return type_info_of_value(info->source, info->source->inputs[index], result);
}

OrtStatus *KernelInfo_GetOutputTypeInfo(const OrtKernelInfo *info, size_t index,
                                        OrtTypeInfo **result) {
    NEED(result);
    CHECK(need_output(info, index));
    return type_info_of_value(info->source, info->source->outputs[index], result);
}

OrtStatus *KernelInfoGetConstantInput_tensor(const OrtKernelInfo *info, size_t index,
                                             int *is_constant, const OrtValue **result) {
    NEED(info, is_constant, result);
    *result = index < (size_t)info->source->input_count ? info->constants[index] : NULL;
    *is_constant = *result != NULL;
    return NULL;
}

OrtStatus *KernelInfo_GetLogger(const OrtKernelInfo *info, const OrtLogger **result) {
    NEED(info, result);
    *result = (const OrtLogger *)&info->log;
    return NULL;
}

/* Every type of memory is the host's for a kernel that runs there. */
OrtStatus *KernelInfoGetAllocator(const OrtKernelInfo *info, OrtMemType memory_type,
                                  OrtAllocator **result) {
    (void)memory_type;
    NEED(info);
    return GetAllocatorWithDefaultOptions(result);
}

OrtStatus *KernelInfo_GetConfigEntries(const OrtKernelInfo *info, OrtKeyValuePairs **result) {
    NEED(info, result);
    const custom_operator *op = info->source->op->detail;
    OrtKeyValuePairs pairs = {0};
    OrtStatus *status = session_entries_put(op->session_entries, &pairs);
    if (!status)
        status = pairs_give(&pairs, result);
    pairs_clear(&pairs);
    return status;
}
