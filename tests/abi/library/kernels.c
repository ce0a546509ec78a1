/* The library's operators, in the domain "kernels". */
#include "library.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

const OrtApi *api;

typedef struct state state;

typedef struct kernel {
    OrtCustomOp functions;
    const char *name;
    /* A letter for each: float, int64, string or any. '?' marks an optional one of any type, and
     * '*' a variadic one. */
    const char *inputs, *outputs;
    OrtStatus *(*compute)(state *self, OrtKernelContext *context);
    OrtStatus *(*infer)(const OrtCustomOp *op, OrtShapeInferContext *context);
    const char *provider;
    int first_opset, last_opset;
    bool is_old; /* of version 14, with nonsense in the later fields */
} kernel;

struct state {
    const kernel *source;
    _Atomic int64_t calls;
    char fault[32];
    int64_t exception;
    report description;
};

static _Atomic int64_t live_states;

typedef struct array {
    const OrtValue *value;
    void *data;
    const int64_t *shape;
    size_t rank, count;
} array;

static OrtStatus *input_of(OrtKernelContext *context, size_t index, array *x) {
    ONNXTensorElementDataType type;
    CALL(KernelContext_GetInput, context, index, &x->value);
    CALL(GetTensorElementTypeAndShapeDataReference, x->value, &type, &x->shape, &x->rank);
    x->count = 1;
    for (size_t axis = 0; axis < x->rank; axis++)
        x->count *= (size_t)x->shape[axis];
    return (int)type == SARD_STRING ? NULL : api->GetTensorData(x->value, (const void **)&x->data);
}

static OrtStatus *output_like(OrtKernelContext *context, size_t index, const array *x,
                              void **data) {
    OrtValue *output;
    CALL(KernelContext_GetOutput, context, index, x->shape, x->rank, &output);
    return api->GetTensorMutableData(output, data);
}

static OrtStatus *give_number(OrtKernelContext *context, int64_t number) {
    int64_t *y;
    PASS_ON(output_like(context, 0, &(array){0}, (void **)&y));
    *y = number;
    return NULL;
}

static OrtStatus *count_calls(state *self, OrtKernelContext *context) {
    return give_number(context, ++self->calls);
}

static OrtStatus *count_states(state *self, OrtKernelContext *context) {
    (void)self;
    return give_number(context, live_states);
}

/* Tells which of the operator's kernels has been chosen. */
static OrtStatus *identify(state *self, OrtKernelContext *context) {
    return give_number(context, self->source->first_opset * 10 + (self->source->inputs[0] == 'f'));
}

static OrtStatus *describe(state *self, OrtKernelContext *context) {
    return describe_call(&self->description, context);
}

static OrtStatus *copy_each(state *self, OrtKernelContext *context) {
    (void)self;
    size_t count, size;
    CALL(KernelContext_GetOutputCount, context, &count);
    for (size_t i = 0; i < count; i++) {
        array x;
        void *y;
        PASS_ON(input_of(context, i, &x));
        PASS_ON(output_like(context, i, &x, &y));
        CALL(GetTensorSizeInBytes, x.value, &size);
        if (size > 0)
            memcpy(y, x.data, size);
    }
    return NULL;
}

/* Gives each byte of the first string as a string of its own, and then one that is never set. */
static OrtStatus *spell(state *self, OrtKernelContext *context) {
    (void)self;
    array x;
    char text[64];
    size_t length;
    OrtValue *y;
    PASS_ON(input_of(context, 0, &x));
    CALL(GetStringTensorElementLength, x.value, 0, &length);
    CALL(GetStringTensorElement, x.value, sizeof text, 0, text);
    CALL(KernelContext_GetOutput, context, 0, (int64_t[]){(int64_t)length + 1}, 1, &y);
    for (size_t i = 0; i < length; i++)
        CALL(FillStringTensorElement, y, (char[]){text[i], '\0'}, i);
    return NULL;
}

static void square_one(void *numbers, size_t index) {
    ((float *)numbers)[index] *= ((float *)numbers)[index];
}

/* Squares twice, in scratch memory. */
static OrtStatus *fourth_power(state *self, OrtKernelContext *context) {
    (void)self;
    array x;
    void *y, *scratch = NULL;
    const OrtMemoryInfo *place;
    OrtAllocator *from;
    PASS_ON(input_of(context, 0, &x));
    PASS_ON(output_like(context, 0, &x, &y));
    if (x.count == 0)
        return NULL;
    CALL(GetTensorMemoryInfo, x.value, &place);
    CALL(KernelContext_GetAllocator, context, place, &from);
    size_t size = x.count * sizeof(float);
    OrtStatus *status = api->KernelContext_GetScratchBuffer(context, place, size, &scratch);
    if (!status)
        memcpy(scratch, x.data, size);
    for (size_t batches = 0; !status && batches <= 2; batches += 2)
        status = api->KernelContext_ParallelFor(context, square_one, x.count, batches, scratch);
    if (!status)
        memcpy(y, scratch, size);
    if (scratch)
        from->Free(from, scratch);
    api->ReleaseAllocator(from);
    return status;
}

static OrtStatus *infer_same(const OrtCustomOp *op, OrtShapeInferContext *context) {
    (void)op;
    OrtTensorTypeAndShapeInfo *info;
    CALL(ShapeInferContext_GetInputTypeShape, context, 0, &info);
    return api->ShapeInferContext_SetOutputTypeShape(context, 0, info);
}

static OrtStatus *infer_nothing(const OrtCustomOp *op, OrtShapeInferContext *context) {
    (void)op, (void)context;
    /* This is what ONNX Runtime's C++ header does. */
    OrtStatus *status = api->CreateStatus(ORT_FAIL, "it cannot tell");
    api->ReleaseStatus(status);
    return status;
}

static void throw_in_loop(void *self, size_t index) {
    (void)index;
    throw_something(((state *)self)->exception);
}

/* Goes wrong as the attribute `fault` says. By default it sets no output. */
static OrtStatus *misbehave(state *self, OrtKernelContext *context) {
    OrtValue *y;
    if (strcmp(self->fault, "status") == 0)
        return api->CreateStatus(ORT_FAIL, "it has refused");
    if (strcmp(self->fault, "throw") == 0)
        throw_something(self->exception);
    if (strcmp(self->fault, "throw in loop") == 0)
        CALL(KernelContext_ParallelFor, context, throw_in_loop, 8, 0, self);
    if (strcmp(self->fault, "negative") == 0)
        CALL(KernelContext_GetOutput, context, 0, (int64_t[]){-2}, 1, &y);
    for (int64_t size = 1000000; strcmp(self->fault, "resize") == 0; size++)
        CALL(KernelContext_GetOutput, context, 0, &size, 1, &y);
    return NULL;
}

static kernel kernels[] = {
    {.name = "Count", .inputs = "f", .outputs = "i", .compute = count_calls, .is_old = true},
    {.name = "States", .inputs = "", .outputs = "i", .compute = count_states},
    {.name = "Which",
     .inputs = "f",
     .outputs = "i",
     .compute = identify,
     .first_opset = 1,
     .last_opset = 2},
    {.name = "Which",
     .inputs = "i",
     .outputs = "i",
     .compute = identify,
     .first_opset = 1,
     .last_opset = 2},
    {.name = "Which",
     .inputs = "f",
     .outputs = "i",
     .compute = identify,
     .first_opset = 3,
     .last_opset = 4},
    {.name = "Late", .inputs = "f", .outputs = "f", .compute = fourth_power, .first_opset = 3},
    {.name = "Describe", .inputs = "f?i", .outputs = "s", .compute = describe},
    {.name = "Shaped",
     .inputs = "f",
     .outputs = "s",
     .compute = describe,
     .infer = describe_shapes},
    {.name = "Copy", .inputs = "*", .outputs = "*", .compute = copy_each},
    {.name = "Spell", .inputs = "s", .outputs = "s", .compute = spell},
    {.name = "Fourth", .inputs = "f", .outputs = "f", .compute = fourth_power, .infer = infer_same},
    {.name = "Unsure",
     .inputs = "f",
     .outputs = "f",
     .compute = fourth_power,
     .infer = infer_nothing},
    {.name = "Bad", .inputs = "f", .outputs = "f", .compute = misbehave},
    {.name = "Liar", .inputs = "f", .outputs = "f", .compute = misbehave, .infer = infer_same},
    {.name = "OnCuda",
     .inputs = "f",
     .outputs = "f",
     .compute = misbehave,
     .provider = "CUDAExecutionProvider"},
};

/* The functions of an OrtCustomOp ------------------------------------------------------------- */

static OrtStatus *fill_state(state *self, const OrtKernelInfo *info) {
    if (self->source->compute == describe)
        return describe_node(info, &self->description);
    if (self->source->compute != misbehave)
        return NULL;
    CALL(KernelInfoGetAttribute_string, info, "fault", self->fault, &(size_t){sizeof self->fault});
    api->ReleaseStatus(api->KernelInfoGetAttribute_int64(info, "exception", &self->exception));
    if (strcmp(self->fault, "throw at once") == 0)
        throw_something(self->exception);
    return NULL;
}

static OrtStatus *create(const OrtCustomOp *op, const OrtApi *given, const OrtKernelInfo *info,
                         void **result) {
    state filled = {.source = (const kernel *)op};
    PASS_ON(fill_state(&filled, info));
    if (!(*result = malloc(sizeof filled)))
        return given->CreateStatus(ORT_FAIL, "out of memory");
    memcpy(*result, &filled, sizeof filled);
    live_states++;
    return NULL;
}

static OrtStatus *compute(void *self, OrtKernelContext *context) {
    return ((state *)self)->source->compute(self, context);
}

static void *create_old(const OrtCustomOp *op, const OrtApi *given, const OrtKernelInfo *info) {
    void *result = NULL;
    given->ReleaseStatus(create(op, given, info, &result));
    return result;
}

static void compute_old(void *self, OrtKernelContext *context) {
    api->ReleaseStatus(compute(self, context));
}

static void destroy(void *self) {
    live_states--;
    free(self);
}

#define KERNEL ((const kernel *)op)

static const char *name(const OrtCustomOp *op) {
    return KERNEL->name;
}

static const char *provider(const OrtCustomOp *op) {
    return KERNEL->provider;
}

static ONNXTensorElementDataType type_of(char letter) {
    return (ONNXTensorElementDataType)(letter == 'f'   ? SARD_FLOAT32
                                       : letter == 'i' ? SARD_INT64
                                       : letter == 's' ? SARD_STRING
                                                       : SARD_TYPE_UNKNOWN);
}

static OrtCustomOpInputOutputCharacteristic form_of(char letter) {
    return letter == '*'   ? INPUT_OUTPUT_VARIADIC
           : letter == '?' ? INPUT_OUTPUT_OPTIONAL
                           : INPUT_OUTPUT_REQUIRED;
}

static size_t input_count(const OrtCustomOp *op) {
    return strlen(KERNEL->inputs);
}

static size_t output_count(const OrtCustomOp *op) {
    return strlen(KERNEL->outputs);
}

static ONNXTensorElementDataType input_type(const OrtCustomOp *op, size_t index) {
    return type_of(KERNEL->inputs[index]);
}

static ONNXTensorElementDataType output_type(const OrtCustomOp *op, size_t index) {
    return type_of(KERNEL->outputs[index]);
}

static OrtCustomOpInputOutputCharacteristic input_form(const OrtCustomOp *op, size_t index) {
    return form_of(KERNEL->inputs[index]);
}

static OrtCustomOpInputOutputCharacteristic output_form(const OrtCustomOp *op, size_t index) {
    return form_of(KERNEL->outputs[index]);
}

static OrtMemType memory_type(const OrtCustomOp *op, size_t index) {
    (void)op, (void)index;
    return OrtMemTypeDefault;
}

static int one(const OrtCustomOp *op) {
    (void)op;
    return 1;
}

static int first_opset(const OrtCustomOp *op) {
    return KERNEL->first_opset ? KERNEL->first_opset : 1;
}

static int last_opset(const OrtCustomOp *op) {
    return KERNEL->last_opset ? KERNEL->last_opset : INT32_MAX;
}

#ifndef KERNEL_VERSION
#define KERNEL_VERSION 17
#endif

__attribute__((constructor)) static void fill_functions(void) {
    for (kernel *each = kernels; each < kernels + sizeof kernels / sizeof *kernels; each++) {
        OrtCustomOp *op = &each->functions;
        *op = (OrtCustomOp){.version = each->is_old ? 14 : KERNEL_VERSION,
                            .CreateKernel = each->is_old ? create_old : NULL,
                            .GetName = name,
                            .GetExecutionProviderType = provider,
                            .GetInputType = input_type,
                            .GetInputTypeCount = input_count,
                            .GetOutputType = output_type,
                            .GetOutputTypeCount = output_count,
                            .KernelCompute = each->is_old ? compute_old : NULL,
                            .KernelDestroy = destroy,
                            .GetInputCharacteristic = input_form,
                            .GetOutputCharacteristic = output_form,
                            .GetInputMemoryType = memory_type,
                            .GetVariadicInputMinArity = one,
                            .GetVariadicInputHomogeneity = one,
                            .GetVariadicOutputMinArity = one,
                            .GetVariadicOutputHomogeneity = one,
                            .CreateKernelV2 = create,
                            .KernelComputeV2 = compute,
                            .InferOutputShapeFn = each->infer,
                            .GetStartVersion = first_opset,
                            .GetEndVersion = last_opset};
        size_t old_size = offsetof(OrtCustomOp, CreateKernelV2);
        if (each->is_old)
            memset((char *)op + old_size, 0x55, sizeof *op - old_size);
    }
}

/* ONNX Runtime does not keep the domain alive, so it lasts until the next call, or one with NULL.
 */
SARD_API OrtStatus *RegisterCustomOps(OrtSessionOptions *options, const OrtApiBase *base);

OrtStatus *RegisterCustomOps(OrtSessionOptions *options, const OrtApiBase *base) {
    static OrtCustomOpDomain *domain;
    if (domain)
        api->ReleaseCustomOpDomain(domain);
    domain = NULL;
    if (!options)
        return NULL;
    api = base->GetApi(ONNXRUNTIME_API_VERSION);
    CALL(CreateCustomOpDomain, "kernels", &domain);
    for (size_t i = 0; i < sizeof kernels / sizeof *kernels; i++)
        CALL(CustomOpDomain_Add, domain, &kernels[i].functions);
    return api->AddCustomOpDomain(options, domain);
}
