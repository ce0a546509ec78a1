/* The shape rule of a custom operator, and the OrtShapeInferContext of its kernel's callback. The
 * callback runs only while the model loads. In a run, the kernel itself sets its outputs' shapes.
 */
#include "base/log.h"
#include "onnxruntime/operators/operator.h"
#include "onnxruntime/values/type_info.h"
#include "ops/core/resolve.h"

struct OrtShapeInferContext {
    const op_call *call;
    const custom_kernel *kernel;
    OrtTypeInfo **inputs;
};

/* The name of the axis of the model's input that has this size, or NULL. */
static const char *axis_name(const module *unit, dim size) {
    for (int i = 0; !dim_is_constant(size) && i < unit->main->input_count; i++) {
        const tensor *facts = &unit->main->inputs[i]->facts;
        for (int axis = 0; axis < facts->rank && axis < unit->inputs[i].rank; axis++)
            if (facts->shape[axis] == size)
                return unit->inputs[i].axis_names[axis];
    }
    return NULL;
}

OrtStatus *type_info_of_value(const node *n, const value *v, OrtTypeInfo **result) {
    int64_t shape[MAX_RANK];
    const char *names[MAX_RANK];
    sard_port port = {.type_text = "",
                      .type = v ? v->facts.type : SARD_TYPE_UNKNOWN,
                      .rank = v ? v->facts.rank : -1,
                      .shape = shape,
                      .axis_names = names};
    for (int axis = 0; axis < port.rank; axis++) {
        dim size = v->facts.shape[axis];
        shape[axis] = dim_is_constant(size) ? size : -1;
        names[axis] = axis_name(n->owner->module, size);
    }
    return type_info_of_port(&port, result);
}

OrtStatus *ShapeInferContext_GetInputCount(const OrtShapeInferContext *context, size_t *result) {
    NEED(context, result);
    *result = (size_t)context->call->input_count;
    return NULL;
}

OrtStatus *ShapeInferContext_GetInputTypeShape(const OrtShapeInferContext *context, size_t index,
                                               OrtTensorTypeAndShapeInfo **result) {
    NEED(context, result);
    if (index >= (size_t)context->call->input_count)
        return status_invalid("the node has no input %zu", index);
    return CastTypeInfoToTensorInfo(context->inputs[index],
                                    (const OrtTensorTypeAndShapeInfo **)result);
}

OrtStatus *ShapeInferContext_GetAttribute(const OrtShapeInferContext *context, const char *name,
                                          const OrtOpAttr **result) {
    NEED(context, name, result);
    *result = (const OrtOpAttr *)node_attribute(context->call->node, name);
    return *result ? NULL : status_invalid("the node has no attribute '%s'", name);
}

OrtStatus *ShapeInferContext_SetOutputTypeShape(const OrtShapeInferContext *context, size_t index,
                                                const OrtTensorTypeAndShapeInfo *info) {
    NEED(context, info);
    const op_call *call = context->call;
    if (index >= (size_t)call->output_count)
        return status_invalid("the node has no output %zu", index);
    tensor *output = call->outputs[index];
    ONNXTensorElementDataType number;
    sard_type type = SARD_TYPE_UNKNOWN;
    size_t rank;
    const char *names[MAX_RANK];
    CHECK(GetTensorElementType(info, &number));
    if (number != ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED)
        CHECK(element_from_abi(number, &type));
    CHECK(GetDimensionsCount(info, &rank));
    CHECK(GetDimensions(info, output->shape, MAX_RANK));
    CHECK(GetSymbolicDimensions(info, names, MAX_RANK));
    output->type = type;
    output->rank = TensorTypeAndShape_HasShape(info) ? (int)rank : -1;
    for (size_t axis = 0; axis < rank; axis++)
        if (output->shape[axis] < 0 || names[axis][0])
            output->shape[axis] = dim_fresh(call->dims);
    return NULL;
}

static OrtStatus *call_back(void *argument) {
    OrtShapeInferContext *context = argument;
    const node *n = context->call->node;
    for (int i = 0; i < n->input_count; i++)
        CHECK(type_info_of_value(n, n->inputs[i], &context->inputs[i]));
    /* ONNX Runtime never looks at this status, and its C++ header returns one that it has freed. */
    if (context->kernel->functions.InferOutputShapeFn(context->kernel->source, context))
        return CreateStatus(ORT_FAIL, "it returned a status");
    return NULL;
}

/* As in ONNX Runtime, a callback may fail without failing the model. Its shapes do not count then,
 * nor if an input's rank is not known. Its sizes count only if those of all the inputs are known,
 * since callbacks do arithmetic on the -1 that stands for another. */
static sard_status ask_for_shapes(const op_call *call, const custom_kernel *kernel) {
    const node *n = call->node;
    OrtShapeInferContext context = {
        .call = call,
        .kernel = kernel,
        .inputs = memory_allocate_zeroed(NULL, (size_t)n->input_count * sizeof(OrtTypeInfo *))};
    if (!context.inputs)
        return fail_memory(call->error);
    sard_status status =
        status_take(status_catching(call_back, &context), SARD_INVALID_MODEL, call->error);
    bool is_trusted = status == SARD_OK, has_sizes = true;
    for (int i = 0; i < n->input_count; i++) {
        const tensor *input = call->inputs[i];
        is_trusted &= !input || input->rank >= 0;
        has_sizes &= !input || facts_count(input) >= 0;
        ReleaseTypeInfo(context.inputs[i]);
    }
    memory_free(context.inputs);
    for (int i = 0; i < call->output_count; i++)
        if (!is_trusted || !has_sizes)
            op_unknown_shape(call, call->outputs[i], is_trusted ? call->outputs[i]->rank : -1);
    if (status == SARD_INVALID_MODEL && call->error)
        log_message(SARD_LOG_INFO, "%s '%s': its shape callback failed: %s", n->op_type, n->name,
                    call->error->message);
    return status == SARD_OUT_OF_MEMORY ? status : SARD_OK;
}

sard_status custom_infer(const op_call *call) {
    if (!call->dims) {
        for (int i = 0; i < call->output_count; i++)
            call->outputs[i]->type = call->node->outputs[i]->facts.type;
        return kernel_check(((const OrtKernelInfo *)call->parameters)->kernel, call);
    }
    const custom_kernel *kernel;
    TRY(kernel_choose(call, &kernel));
    if (kernel->functions.InferOutputShapeFn)
        TRY(ask_for_shapes(call, kernel));
    for (int i = 0; i < call->output_count; i++)
        call->outputs[i]->type = kernel_output_type(kernel, call, i, call->outputs[i]->type);
    return SARD_OK;
}
