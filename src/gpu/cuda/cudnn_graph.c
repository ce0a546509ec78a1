#include "gpu/cuda/cudnn_graph.h"

#include "base/checked.h"
#include "base/os/gpu_libraries.h"
#include "base/os/library.h"
#include "base/table.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    SUGGESTIONS = 24,
    MAX_OPERATIONS = 16,
    MAX_SCALARS = 2,
    MAX_BOUND = MAX_POINTERS + MAX_SCALARS,
    MAX_DESCRIPTORS = MAX_BOUND + 3 * MAX_OPERATIONS + 2 + 3 * SUGGESTIONS,
    /* A CUDA graph may use any plan's kernels, so none is dropped. More than this are declined. */
    MAX_PLANS = 4096
};

static struct cudnn_functions cudnn;
static const vendor_file files[] = {
    {.name = CUDNN_FILE, .wheel_folder = WHEEL_FOLDER("cudnn"), .parts = CUDNN_PARTS},
    {0},
};
vendor_library cudnn_library = {
    .name = "cuDNN", .files = files, .symbols = cudnn_symbols, .table = &cudnn};

typedef cudnnBackendDescriptor_t descriptor;

/* A tensor's id is 1 plus the number of its pointer. The scalars follow, and then virtual ones. */
typedef struct cudnn_plan {
    gpu_matmul work;   /* its first bytes are the key */
    descriptor chosen; /* the execution plan */
    descriptor made[MAX_DESCRIPTORS];
    int made_count;
    int64_t bound_ids[MAX_BOUND]; /* of the tensors that are not virtual */
    int bound_count;
    struct {
        _Alignas(LIBRARY_ALIGNMENT) float number;
    } scalars[MAX_SCALARS];
} cudnn_plan;

#define KEY_BYTES (PROBLEM_BYTES + sizeof(int)) /* with the variant */

/* Some engines compile their kernels, so all the streams of a card share its plans. */
struct cudnn_state {
    cudnnHandle_t handle;
    arena memory;
    table plans;
};

struct cudnn_builder {
    cudnn_plan *plan;
    descriptor operations[MAX_OPERATIONS];
    int operation_count, scalar_count, virtual_count;
    sard_status status;
    sard_error *error;
};

/* A status's thousands are its category. cuDNN refuses some graphs as bad parameters. */
static sard_status check(cudnnStatus_t status, const char *function, sard_error *error) {
    if (status == CUDNN_STATUS_SUCCESS)
        return SARD_OK;
    int category = status / 1000 * 1000;
    bool declines = category == CUDNN_STATUS_NOT_SUPPORTED || category == CUDNN_STATUS_BAD_PARAM;
    return fail(error, declines ? SARD_UNSUPPORTED : SARD_PROVIDER_ERROR, "%s failed with %s",
                function, cudnn.cudnnGetErrorString(status));
}

#define CALL(function, ...) TRY(check(cudnn.function(__VA_ARGS__), #function, error))

/* Descriptors -------------------------------------------------------------------------------- */

/* A list of these ends with one that has no values. One with a count of 0 is left out. */
typedef struct setting {
    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
    int64_t count;
    const void *values;
} setting;

#define MANY(name, type, count, pointer)                                                           \
    { CUDNN_ATTR_##name, CUDNN_TYPE_##type, count, pointer }
#define ONE(name, type, pointer) MANY(name, type, 1, pointer)
#define PART(name, handle) MANY(name, BACKEND_DESCRIPTOR, (handle) != NULL, &(handle))
#define PAIR(name, first, second) MANY(name, INT64, 2, ((int64_t[]){first, second}))
#define IN_FLOAT32(name) ONE(name, DATA_TYPE, &(cudnnDataType_t){CUDNN_DATA_FLOAT})

static sard_status configure(descriptor made, const setting *settings, sard_error *error) {
    for (const setting *s = settings; s->values; s++)
        if (s->count > 0)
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

static descriptor build(cudnn_builder *b, cudnnBackendDescriptorType_t type,
                        const setting *settings) {
    descriptor made = NULL;
    if (b->status == SARD_OK)
        b->status = create(b->plan, type, settings, &made, b->error);
    return made;
}

/* Graphs ------------------------------------------------------------------------------------- */

cudnnDataType_t cudnn_data_type(int type) {
    return type == GPU_FLOAT16    ? CUDNN_DATA_HALF
           : type == GPU_BFLOAT16 ? CUDNN_DATA_BFLOAT16
                                  : CUDNN_DATA_FLOAT;
}

static cudnn_tensor build_tensor(cudnn_builder *b, int64_t id, cudnnDataType_t type,
                                 cudnn_layout layout) {
    bool is_virtual = id > MAX_BOUND, is_by_value = !is_virtual && id > MAX_POINTERS;
    if (!is_virtual)
        b->plan->bound_ids[b->plan->bound_count++] = id;
    setting settings[] = {ONE(TENSOR_DATA_TYPE, DATA_TYPE, &type),
                          MANY(TENSOR_DIMENSIONS, INT64, 4, layout.sizes),
                          MANY(TENSOR_STRIDES, INT64, 4, layout.strides),
                          ONE(TENSOR_UNIQUE_ID, INT64, &id),
                          ONE(TENSOR_BYTE_ALIGNMENT, INT64, &(int64_t){LIBRARY_ALIGNMENT}),
                          MANY(TENSOR_IS_VIRTUAL, BOOLEAN, is_virtual, &is_virtual),
                          MANY(TENSOR_IS_BY_VALUE, BOOLEAN, is_by_value, &is_by_value),
                          {0}};
    return (cudnn_tensor){.handle = build(b, CUDNN_BACKEND_TENSOR_DESCRIPTOR, settings),
                          .layout = layout};
}

cudnn_tensor cudnn_operand(cudnn_builder *b, int pointer, int type, cudnn_layout layout) {
    return build_tensor(b, 1 + pointer, cudnn_data_type(type), layout);
}

cudnn_tensor cudnn_virtual(cudnn_builder *b, cudnnDataType_t type, cudnn_layout layout) {
    return build_tensor(b, MAX_BOUND + ++b->virtual_count, type, layout);
}

cudnn_tensor cudnn_scalar(cudnn_builder *b, float number) {
    b->plan->scalars[b->scalar_count].number = number;
    return build_tensor(b, MAX_POINTERS + ++b->scalar_count, CUDNN_DATA_FLOAT,
                        (cudnn_layout){.sizes = {1, 1, 1, 1}, .strides = {1, 1, 1, 1}});
}

static void add_operation(cudnn_builder *b, cudnnBackendDescriptorType_t type,
                          const setting *settings) {
    b->operations[b->operation_count++] = build(b, type, settings);
}

cudnn_tensor cudnn_add_pointwise(cudnn_builder *b, cudnn_pointwise op, cudnn_tensor y) {
    bool is_relu = op.mode == CUDNN_POINTWISE_RELU_FWD;
    setting of_function[] = {
        ONE(POINTWISE_MODE, POINTWISE_MODE, &op.mode),
        ONE(POINTWISE_MATH_PREC, DATA_TYPE, &op.precision),
        MANY(POINTWISE_NAN_PROPAGATION, NAN_PROPOGATION, is_relu, &(int){CUDNN_PROPAGATE_NAN}),
        MANY(POINTWISE_RELU_UPPER_CLIP, DOUBLE, is_relu && isfinite(op.upper_clip),
             &(double){op.upper_clip}),
        MANY(POINTWISE_AXIS, INT64, op.mode == CUDNN_POINTWISE_GEN_INDEX, &op.axis),
        {0}};
    descriptor function = build(b, CUDNN_BACKEND_POINTWISE_DESCRIPTOR, of_function);
    add_operation(b, CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR,
                  (setting[]){PART(OPERATION_POINTWISE_PW_DESCRIPTOR, function),
                              PART(OPERATION_POINTWISE_XDESC, op.x.handle),
                              PART(OPERATION_POINTWISE_BDESC, op.b.handle),
                              PART(OPERATION_POINTWISE_TDESC, op.chooser.handle),
                              PART(OPERATION_POINTWISE_YDESC, y.handle),
                              {0}});
    return y;
}

cudnn_tensor cudnn_add_matmul(cudnn_builder *b, cudnn_tensor left, cudnn_tensor right,
                              cudnn_tensor y) {
    descriptor how =
        build(b, CUDNN_BACKEND_MATMUL_DESCRIPTOR, (setting[]){IN_FLOAT32(MATMUL_COMP_TYPE), {0}});
    add_operation(b, CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR,
                  (setting[]){PART(OPERATION_MATMUL_ADESC, left.handle),
                              PART(OPERATION_MATMUL_BDESC, right.handle),
                              PART(OPERATION_MATMUL_CDESC, y.handle),
                              PART(OPERATION_MATMUL_DESC, how),
                              {0}});
    return y;
}

cudnn_tensor cudnn_add_reduction(cudnn_builder *b, cudnnReduceTensorOp_t op, cudnn_tensor x,
                                 cudnn_tensor y) {
    descriptor how = build(b, CUDNN_BACKEND_REDUCTION_DESCRIPTOR,
                           (setting[]){ONE(REDUCTION_OPERATOR, REDUCTION_OPERATOR_TYPE, &op),
                                       IN_FLOAT32(REDUCTION_COMP_TYPE),
                                       {0}});
    add_operation(b, CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR,
                  (setting[]){PART(OPERATION_REDUCTION_XDESC, x.handle),
                              PART(OPERATION_REDUCTION_YDESC, y.handle),
                              PART(OPERATION_REDUCTION_DESC, how),
                              {0}});
    return y;
}

/* Pads symmetrically if that gives the same output size, because more engines support that. */
static int64_t padding_after(const gpu_window_axis *axis) {
    int64_t least = (int64_t)(axis->output - 1) * axis->stride +
                    (int64_t)(axis->taps - 1) * axis->dilation + 1 - axis->input - axis->pad;
    return axis->pad >= least && axis->pad < least + axis->stride ? axis->pad : max_i64(least, 0);
}

cudnn_tensor cudnn_add_convolution(cudnn_builder *b, const gpu_window *window, cudnn_tensor x,
                                   cudnn_tensor weights, cudnn_tensor y) {
    const gpu_window_axis *height = &window->height, *width = &window->width;
    setting of_window[] = {
        IN_FLOAT32(CONVOLUTION_COMP_TYPE),
        ONE(CONVOLUTION_CONV_MODE, CONVOLUTION_MODE,
            &(cudnnConvolutionMode_t){CUDNN_CROSS_CORRELATION}),
        ONE(CONVOLUTION_SPATIAL_DIMS, INT64, &(int64_t){2}),
        PAIR(CONVOLUTION_PRE_PADDINGS, height->pad, width->pad),
        PAIR(CONVOLUTION_POST_PADDINGS, padding_after(height), padding_after(width)),
        PAIR(CONVOLUTION_DILATIONS, height->dilation, width->dilation),
        PAIR(CONVOLUTION_FILTER_STRIDES, height->stride, width->stride),
        {0}};
    descriptor how = build(b, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR, of_window);
    add_operation(b, CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
                  (setting[]){PART(OPERATION_CONVOLUTION_FORWARD_X, x.handle),
                              PART(OPERATION_CONVOLUTION_FORWARD_W, weights.handle),
                              PART(OPERATION_CONVOLUTION_FORWARD_Y, y.handle),
                              PART(OPERATION_CONVOLUTION_FORWARD_CONV_DESC, how),
                              ONE(OPERATION_CONVOLUTION_FORWARD_ALPHA, FLOAT, &(float){1}),
                              ONE(OPERATION_CONVOLUTION_FORWARD_BETA, FLOAT, &(float){0}),
                              {0}});
    return y;
}

/* Plans -------------------------------------------------------------------------------------- */

size_t cudnn_workspace_size(const gpu_device *gpu) {
    return (size_t)(gpu->architecture >= 90 ? 32 : 16) << 20;
}

/* Tensor cores take float32 only as TF32. Winograd's and Fourier's transforms spread a NaN, or the
 * rounding error of a huge pixel, to outputs whose window does not hold it. */
static bool is_acceptable(const gpu_matmul *work, cudnnBackendNumericalNote_t note) {
    if (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE)
        return work->is_attention || work->arguments.a_type != GPU_FLOAT32 || work->allows_tf32;
    return note != CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS &&
           note != CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION &&
           note != CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC && note != CUDNN_NUMERICAL_NOTE_FFT &&
           (note < CUDNN_NUMERICAL_NOTE_WINOGRAD ||
            note > CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13);
}

static sard_status check_notes(cudnn_plan *plan, descriptor configuration, bool *suits,
                               sard_error *error) {
    descriptor engine;
    cudnnBackendNumericalNote_t notes[32];
    int64_t count;
    TRY(create(plan, CUDNN_BACKEND_ENGINE_DESCRIPTOR, NULL, &engine, error));
    CALL(cudnnBackendGetAttribute, configuration, CUDNN_ATTR_ENGINECFG_ENGINE,
         CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count, &engine);
    CALL(cudnnBackendGetAttribute, engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
         CUDNN_TYPE_NUMERICAL_NOTE, COUNT_OF(notes), &count, notes);
    *suits = true;
    for (int64_t i = 0; i < min_i64(count, COUNT_OF(notes)); i++)
        *suits &= is_acceptable(&plan->work, notes[i]);
    return SARD_OK;
}

/* Sets `chosen` if the engine builds, and its workspace fits. */
static sard_status try_engine(const cuda_device *card, cudnn_plan *plan, descriptor configuration,
                              sard_error *error) {
    descriptor built;
    int64_t count, workspace;
    setting settings[] = {ONE(EXECUTION_PLAN_HANDLE, HANDLE, &card->cudnn->handle),
                          PART(EXECUTION_PLAN_ENGINE_CONFIG, configuration),
                          {0}};
    TRY(create(plan, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, settings, &built, error));
    CALL(cudnnBackendGetAttribute, built, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
         CUDNN_TYPE_INT64, 1, &count, &workspace);
    if (workspace <= (int64_t)cudnn_workspace_size(&card->gpu))
        plan->chosen = built;
    return SARD_OK;
}

/* The heuristics also list engines that then fail to build, as when NVRTC is missing. */
static sard_status choose_engine(const cuda_device *card, cudnn_builder *b, int skipped,
                                 sard_error *error) {
    descriptor graph = build(
        b, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR,
        (setting[]){MANY(OPERATIONGRAPH_OPS, BACKEND_DESCRIPTOR, b->operation_count, b->operations),
                    ONE(OPERATIONGRAPH_HANDLE, HANDLE, &card->cudnn->handle),
                    {0}});
    descriptor heuristics = build(
        b, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR,
        (setting[]){PART(ENGINEHEUR_OPERATION_GRAPH, graph),
                    ONE(ENGINEHEUR_MODE, HEUR_MODE, &(cudnnBackendHeurMode_t){CUDNN_HEUR_MODE_A}),
                    {0}});
    descriptor configurations[SUGGESTIONS];
    for (int i = 0; i < SUGGESTIONS; i++)
        configurations[i] = build(b, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, NULL);
    TRY(b->status);
    int64_t count;
    CALL(cudnnBackendGetAttribute, heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS,
         CUDNN_TYPE_BACKEND_DESCRIPTOR, SUGGESTIONS, &count, configurations);
    for (int64_t i = 0; i < min_i64(count, SUGGESTIONS) && !b->plan->chosen; i++) {
        bool suits;
        TRY(check_notes(b->plan, configurations[i], &suits, error));
        if (suits && skipped-- <= 0)
            try_engine(card, b->plan, configurations[i], NULL);
    }
    return b->plan->chosen
               ? SARD_OK
               : fail(error, SARD_UNSUPPORTED, "cuDNN has no engine for these sizes and types");
}

static sard_status find_plan(const cuda_device *card, const gpu_matmul *work,
                             cudnn_describer *describe, int skipped, cudnn_plan **result,
                             sard_error *error) {
    table *plans = &card->cudnn->plans;
    if ((*result = table_find(plans, work, KEY_BYTES)))
        return SARD_OK;
    cudnn_plan *plan = plans->count < MAX_PLANS ? calloc(1, sizeof *plan) : NULL;
    if (!plan)
        return fail(error, SARD_UNSUPPORTED, "there is no room for another plan of cuDNN's");
    plan->work = *work;
    cudnn_builder b = {.plan = plan, .error = error};
    describe(&b, work);
    sard_status status = choose_engine(card, &b, skipped, error);
    if (status == SARD_OK && !table_put(plans, &plan->work, KEY_BYTES, plan))
        status = fail_memory(error);
    if (status == SARD_OK) {
        *result = plan;
        return SARD_OK;
    }
    while (plan->made_count > 0)
        cudnn.cudnnBackendDestroyDescriptor(plan->made[--plan->made_count]);
    free(plan);
    return status;
}

static sard_status open_state(cuda_device *card, sard_error *error) {
    if (!card->cudnn) {
        if (!(card->cudnn = calloc(1, sizeof *card->cudnn)))
            return fail(error, SARD_OUT_OF_MEMORY, "out of memory");
        card->cudnn->plans.memory = &card->cudnn->memory;
    }
    if (!card->cudnn->handle) {
        cudnnHandle_t handle;
        CALL(cudnnCreate, &handle);
        card->cudnn->handle = handle;
    }
    return SARD_OK;
}

static sard_status execute(const cuda_stream *self, cudnn_plan *plan, const gpu_matmul *work,
                           descriptor *pack, sard_error *error) {
    void *addresses[MAX_BOUND];
    for (int i = 0; i < plan->bound_count; i++) {
        int64_t number = plan->bound_ids[i] - 1;
        addresses[i] = number < MAX_POINTERS ? work->pointers[number]
                                             : &plan->scalars[number - MAX_POINTERS].number;
    }
    setting settings[] = {MANY(VARIANT_PACK_DATA_POINTERS, VOID_PTR, plan->bound_count, addresses),
                          MANY(VARIANT_PACK_UNIQUE_IDS, INT64, plan->bound_count, plan->bound_ids),
                          ONE(VARIANT_PACK_WORKSPACE, VOID_PTR, &work->workspace),
                          {0}};
    cudnnHandle_t handle = cuda_device_of(&self->base)->cudnn->handle;
    CALL(cudnnBackendCreateDescriptor, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, pack);
    TRY(configure(*pack, settings, error));
    CALL(cudnnSetStream, handle, self->target);
    sard_status status =
        check(cudnn.cudnnBackendExecute(handle, plan->chosen, *pack), "cudnnBackendExecute", error);
    cudnn.cudnnSetStream(handle, NULL); /* the handle outlives the stream */
    return status;
}

sard_status cudnn_run(stream *queue, const gpu_matmul *work, cudnn_describer *describe, int skipped,
                      sard_error *error) {
    TRY(cuda_check_alignment(work, error));
    cuda_device *card = cuda_device_of(queue);
    cudnn_plan *plan = NULL;
    descriptor pack = NULL;
    mutex_lock(&card->cudnn_lock);
    libcuda_enter(card->context);
    sard_status status = open_state(card, error);
    if (status == SARD_OK)
        status = find_plan(card, work, describe, skipped, &plan, error);
    if (status == SARD_OK)
        status = execute((cuda_stream *)queue, plan, work, &pack, error);
    if (pack)
        cudnn.cudnnBackendDestroyDescriptor(pack);
    libcuda_exit();
    mutex_unlock(&card->cudnn_lock);
    return status;
}

uint64_t cudnn_fingerprint(void) {
    return vendor_library_open(&cudnn_library) ? library_fingerprint(&cudnn) : 0;
}

uint64_t cudnn_version(void) {
    return cudnn.cudnnGetVersion();
}
