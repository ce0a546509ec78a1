/* Convolutions on cuDNN's backend API. Its heuristics choose an engine for each new shape, without
 * timing any, and the stream keeps the plan. The epilogue is a second pass. */
#include "base/checked.h"
#include "base/os/library.h"
#include "gpu/cuda/tactics.h"

#include <stdlib.h>
#include <string.h>

#define VENDOR_LIST "gpu/cuda/cudnn_api.inc"
#define VENDOR_TABLE cudnn_functions
#define VENDOR_SYMBOLS cudnn_symbols
#include "gpu/cuda/vendor.inc"

enum {
    WORKSPACE_SIZE = 16 << 20,
    ALIGNMENT = 16,
    CANDIDATES = 24,
    /* A CUDA graph may use any plan, so none is dropped. Shapes beyond this many are declined. */
    MAX_PLANS = 2048
};

static struct cudnn_functions cudnn;
static const vendor_file files[] = {
    {.name = "libcudnn.so.9", .wheel_folder = "nvidia/cudnn/lib"},
    {0},
};
vendor_library cudnn_library = {
    .name = "cuDNN", .files = files, .symbols = cudnn_symbols, .table = &cudnn};

typedef cudnnBackendDescriptor_t descriptor;

/* This struct has no padding between its fields, so that memcmp can compare two. */
typedef struct convolution {
    gpu_window window;
    int images, groups, output_channels;
    int type, allows_tf32;
} convolution;

typedef struct cudnn_plan {
    convolution shape;
    descriptor chosen; /* NULL if no engine suits */
    descriptor made[8 + 3 * CANDIDATES];
    int made_count;
    struct cudnn_plan *next;
} cudnn_plan;

static sard_status check(cudnnStatus_t status, const char *function, sard_error *error) {
    if (status == CUDNN_STATUS_SUCCESS)
        return SARD_OK;
    return fail(error, SARD_PROVIDER_ERROR, "%s failed with %s", function,
                cudnn.cudnnGetErrorString(status));
}

#define CALL(function, ...) TRY(check(cudnn.function(__VA_ARGS__), #function, error))

/* A list of these ends with a count of 0. */
typedef struct setting {
    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
    int64_t count;
    const void *values;
} setting;

#define INTEGERS(name, count, ...)                                                                 \
    {                                                                                              \
        CUDNN_ATTR_##name, CUDNN_TYPE_INT64, count, (int64_t[]) {                                  \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }
#define ONE(name, type, pointer)                                                                   \
    { CUDNN_ATTR_##name, CUDNN_TYPE_##type, 1, pointer }

static sard_status configure(descriptor made, const setting *settings, sard_error *error) {
    for (const setting *s = settings; s->count > 0; s++)
        CALL(cudnnBackendSetAttribute, made, s->name, s->type, s->count, s->values);
    CALL(cudnnBackendFinalize, made);
    return SARD_OK;
}

/* The plan owns the descriptor. Without settings it is left empty, for cuDNN to fill. */
static sard_status create(cudnn_plan *plan, cudnnBackendDescriptorType_t type,
                          const setting *settings, descriptor *result, sard_error *error) {
    CALL(cudnnBackendCreateDescriptor, type, result);
    plan->made[plan->made_count++] = *result;
    return settings ? configure(*result, settings, error) : SARD_OK;
}

/* The tensor is channels-last, though cuDNN lists the axes with the channels second. */
static sard_status create_tensor(cudnn_plan *plan, int64_t id, int64_t count, int64_t channels,
                                 int64_t height, int64_t width, descriptor *result,
                                 sard_error *error) {
    cudnnDataType_t type = plan->shape.type == GPU_FLOAT16 ? CUDNN_DATA_HALF : CUDNN_DATA_FLOAT;
    setting settings[] = {
        ONE(TENSOR_DATA_TYPE, DATA_TYPE, &type),
        INTEGERS(TENSOR_DIMENSIONS, 4, count, channels, height, width),
        INTEGERS(TENSOR_STRIDES, 4, height * width * channels, 1, width * channels, channels),
        INTEGERS(TENSOR_UNIQUE_ID, 1, id),
        INTEGERS(TENSOR_BYTE_ALIGNMENT, 1, ALIGNMENT),
        {0}};
    return create(plan, CUDNN_BACKEND_TENSOR_DESCRIPTOR, settings, result, error);
}

/* Pads symmetrically if that gives the same output size, because more engines support that. */
static int64_t padding_after(const gpu_window_axis *axis) {
    int64_t least = (int64_t)(axis->output - 1) * axis->stride +
                    (int64_t)(axis->taps - 1) * axis->dilation + 1 - axis->input - axis->pad;
    return axis->pad >= least && axis->pad < least + axis->stride ? axis->pad : max_i64(least, 0);
}

/* The ids of the tensors are the numbers of their pointers, from 1. */
static sard_status create_graph(cudnnHandle_t handle, cudnn_plan *plan, descriptor *graph,
                                sard_error *error) {
    const convolution *c = &plan->shape;
    const gpu_window_axis *height = &c->window.height, *width = &c->window.width;
    descriptor y, x, w, window, operation;
    TRY(create_tensor(plan, 1, c->images, c->output_channels, height->output, width->output, &y,
                      error));
    TRY(create_tensor(plan, 2, c->images, c->window.channels, height->input, width->input, &x,
                      error));
    TRY(create_tensor(plan, 3, c->output_channels, c->window.channels / c->groups, height->taps,
                      width->taps, &w, error));
    setting of_window[] = {
        ONE(CONVOLUTION_COMP_TYPE, DATA_TYPE, &(cudnnDataType_t){CUDNN_DATA_FLOAT}),
        ONE(CONVOLUTION_CONV_MODE, CONVOLUTION_MODE,
            &(cudnnConvolutionMode_t){CUDNN_CROSS_CORRELATION}),
        INTEGERS(CONVOLUTION_SPATIAL_DIMS, 1, 2),
        INTEGERS(CONVOLUTION_PRE_PADDINGS, 2, height->pad, width->pad),
        INTEGERS(CONVOLUTION_POST_PADDINGS, 2, padding_after(height), padding_after(width)),
        INTEGERS(CONVOLUTION_DILATIONS, 2, height->dilation, width->dilation),
        INTEGERS(CONVOLUTION_FILTER_STRIDES, 2, height->stride, width->stride),
        {0}};
    TRY(create(plan, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR, of_window, &window, error));
    setting of_operation[] = {
        ONE(OPERATION_CONVOLUTION_FORWARD_X, BACKEND_DESCRIPTOR, &x),
        ONE(OPERATION_CONVOLUTION_FORWARD_W, BACKEND_DESCRIPTOR, &w),
        ONE(OPERATION_CONVOLUTION_FORWARD_Y, BACKEND_DESCRIPTOR, &y),
        ONE(OPERATION_CONVOLUTION_FORWARD_CONV_DESC, BACKEND_DESCRIPTOR, &window),
        ONE(OPERATION_CONVOLUTION_FORWARD_ALPHA, FLOAT, &(float){1}),
        ONE(OPERATION_CONVOLUTION_FORWARD_BETA, FLOAT, &(float){0}),
        {0}};
    TRY(create(plan, CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, of_operation,
               &operation, error));
    setting of_graph[] = {ONE(OPERATIONGRAPH_OPS, BACKEND_DESCRIPTOR, &operation),
                          ONE(OPERATIONGRAPH_HANDLE, HANDLE, &handle),
                          {0}};
    return create(plan, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, of_graph, graph, error);
}

/* Tensor cores take float32 only as TF32. Winograd's and Fourier's transforms spread a NaN, or the
 * rounding error of a huge pixel, to outputs whose window does not hold it. */
static bool is_acceptable(const convolution *c, cudnnBackendNumericalNote_t note) {
    if (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE)
        return c->type != GPU_FLOAT32 || c->allows_tf32;
    return note != CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS &&
           note != CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION &&
           note != CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC && note != CUDNN_NUMERICAL_NOTE_FFT &&
           (note < CUDNN_NUMERICAL_NOTE_WINOGRAD ||
            note > CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13);
}

/* Sets `chosen` if the engine suits. The heuristics also list engines that then fail to build. */
static sard_status try_engine(cudnnHandle_t handle, cudnn_plan *plan, descriptor configuration,
                              sard_error *error) {
    descriptor engine, built;
    cudnnBackendNumericalNote_t notes[32];
    int64_t count, workspace;
    TRY(create(plan, CUDNN_BACKEND_ENGINE_DESCRIPTOR, NULL, &engine, error));
    CALL(cudnnBackendGetAttribute, configuration, CUDNN_ATTR_ENGINECFG_ENGINE,
         CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count, &engine);
    CALL(cudnnBackendGetAttribute, engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
         CUDNN_TYPE_NUMERICAL_NOTE, COUNT_OF(notes), &count, notes);
    for (int64_t i = 0; i < min_i64(count, COUNT_OF(notes)); i++)
        if (!is_acceptable(&plan->shape, notes[i]))
            return SARD_OK;
    setting settings[] = {ONE(EXECUTION_PLAN_HANDLE, HANDLE, &handle),
                          ONE(EXECUTION_PLAN_ENGINE_CONFIG, BACKEND_DESCRIPTOR, &configuration),
                          {0}};
    TRY(create(plan, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, settings, &built, error));
    CALL(cudnnBackendGetAttribute, built, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
         CUDNN_TYPE_INT64, 1, &count, &workspace);
    if (workspace <= WORKSPACE_SIZE)
        plan->chosen = built;
    return SARD_OK;
}

static sard_status choose_engine(cudnnHandle_t handle, cudnn_plan *plan, sard_error *error) {
    descriptor graph, heuristics, configurations[CANDIDATES];
    TRY(create_graph(handle, plan, &graph, error));
    setting settings[] = {
        ONE(ENGINEHEUR_OPERATION_GRAPH, BACKEND_DESCRIPTOR, &graph),
        ONE(ENGINEHEUR_MODE, HEUR_MODE, &(cudnnBackendHeurMode_t){CUDNN_HEUR_MODE_A}),
        {0}};
    TRY(create(plan, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, settings, &heuristics, error));
    for (int i = 0; i < CANDIDATES; i++)
        TRY(create(plan, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, NULL, &configurations[i], error));
    int64_t count;
    CALL(cudnnBackendGetAttribute, heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS,
         CUDNN_TYPE_BACKEND_DESCRIPTOR, CANDIDATES, &count, configurations);
    for (int64_t i = 0; i < min_i64(count, CANDIDATES) && !plan->chosen; i++)
        try_engine(handle, plan, configurations[i], NULL);
    return SARD_OK;
}

static void destroy_plan(cudnn_plan *plan) {
    while (plan->made_count > 0)
        cudnn.cudnnBackendDestroyDescriptor(plan->made[--plan->made_count]);
    free(plan);
}

static sard_status find_plan(cuda_stream *self, const gpu_matmul *work, cudnn_plan **result,
                             sard_error *error) {
    const matmul_arguments *p = &work->arguments;
    convolution shape = {.window = p->window,
                         .images = p->rows / (p->window.height.output * p->window.width.output),
                         .groups = p->batches.count,
                         .output_channels = p->batches.count * p->columns,
                         .type = p->y_type,
                         .allows_tf32 = work->allows_tf32};
    int count = 0;
    for (*result = self->cudnn_plans; *result; *result = (*result)->next, count++)
        if (memcmp(&(*result)->shape, &shape, sizeof shape) == 0)
            return SARD_OK;
    cudnn_plan *plan = count < MAX_PLANS ? calloc(1, sizeof *plan) : NULL;
    if (!plan)
        return fail(error, SARD_UNSUPPORTED, "there is no room for another plan of cuDNN's");
    plan->shape = shape;
    sard_status status = choose_engine(self->cudnn, plan, error);
    if (status != SARD_OK) {
        destroy_plan(plan);
        return status;
    }
    plan->next = self->cudnn_plans;
    *result = self->cudnn_plans = plan;
    return SARD_OK;
}

static sard_status convolve(cuda_stream *self, const gpu_matmul *work, descriptor *pack,
                            sard_error *error) {
    if (!self->cudnn) {
        cudnnHandle_t handle;
        CALL(cudnnCreate, &handle);
        self->cudnn = handle;
    }
    CALL(cudnnSetStream, self->cudnn, self->target);
    cudnn_plan *plan;
    TRY(find_plan(self, work, &plan, error));
    if (!plan->chosen)
        return fail(error, SARD_UNSUPPORTED, "cuDNN has no engine for these sizes and precision");
    setting settings[] = {
        {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, 3, work->pointers},
        INTEGERS(VARIANT_PACK_UNIQUE_IDS, 3, 1, 2, 3),
        ONE(VARIANT_PACK_WORKSPACE, VOID_PTR, &work->workspace),
        {0}};
    CALL(cudnnBackendCreateDescriptor, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, pack);
    TRY(configure(*pack, settings, error));
    CALL(cudnnBackendExecute, self->cudnn, plan->chosen, *pack);
    return SARD_OK;
}

static sard_status run(stream *queue, const gpu_matmul *work, sard_error *error) {
    for (int i = 0; i < 3; i++)
        if (alignment_of(work->pointers[i], ALIGNMENT) < ALIGNMENT)
            return fail(error, SARD_UNSUPPORTED, "a tensor is not aligned to %d bytes", ALIGNMENT);
    descriptor pack = NULL;
    libcuda.cuCtxPushCurrent_v2(cuda_device_of(queue)->context);
    sard_status status = convolve((cuda_stream *)queue, work, &pack, error);
    if (pack)
        cudnn.cudnnBackendDestroyDescriptor(pack);
    libcuda.cuCtxPopCurrent_v2(&(CUcontext){0});
    return status == SARD_OK ? cuda_run_epilogue(queue, work, 0, error) : status;
}

static bool accepts(const gpu_device *gpu, const gpu_matmul *work, size_t *workspace) {
    (void)gpu;
    const matmul_arguments *p = &work->arguments;
    const gpu_window_axis *deep = &p->window.depth;
    bool is_flat = deep->input == 1 && deep->output == 1 && deep->taps == 1 && deep->pad == 0;
    *workspace = WORKSPACE_SIZE;
    return work->is_convolution && has_one_type(p) && is_flat && p->depth > 0 &&
           p->b_column_stride == p->depth && p->window.height.input > 0 &&
           p->window.width.input > 0 && vendor_library_open(&cudnn_library);
}

void cudnn_leave_stream(cuda_stream *self) {
    for (cudnn_plan *plan = self->cudnn_plans, *next; plan; plan = next) {
        next = plan->next;
        destroy_plan(plan);
    }
    if (self->cudnn)
        cudnn.cudnnDestroy(self->cudnn);
}

static uint64_t fingerprint(void) {
    return vendor_library_open(&cudnn_library) ? library_fingerprint(&cudnn) : 0;
}

const gpu_tactic cudnn_tactic = {.accepts = accepts, .run = run, .fingerprint = fingerprint};
