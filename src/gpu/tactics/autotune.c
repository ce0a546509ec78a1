#include "gpu/tactics/autotune.h"

#include "base/checked.h"
#include "base/log.h"
#include "fuse/epilogue_code.h"

#include <math.h>
#include <string.h>

enum {
    PATTERN = 65521, /* inputs repeat after this many elements, which no tile size divides */
    WINDOW = 16384,  /* a large result is compared in windows, from its start to its end */
    WINDOWS = 8,
    TIMED_RUNS = 4
};

typedef struct autotuner {
    const gpu_device *gpu;
    stream *queue;
    gpu_matmul work;
    sard_type type;
    int64_t result_count;
    buffer *inputs, *result, *workspace; /* on the device; every operand reads `inputs` */
    buffer *host;                        /* room for PATTERN or WINDOW elements */
    buffer *samples[2];                  /* floats: the tiled kernel's, and another's */
    sard_error *error;
} autotuner;

static int64_t matrix_extent(const matmul_arguments *p, int lines, int line_stride,
                             int depth_stride, const int *batch_strides) {
    int64_t extent =
        1 + (int64_t)(lines - 1) * line_stride + (int64_t)(p->depth - 1) * depth_stride;
    for (int axis = 0; axis < p->batches.rank; axis++)
        extent += (int64_t)(p->batches.shape[axis] - 1) * batch_strides[axis];
    return extent;
}

static int64_t largest_operand(const autotuner *t) {
    const matmul_arguments *p = &t->work.arguments;
    const gpu_window *w = &p->window;
    int64_t a =
        t->work.is_convolution
            ? (int64_t)(p->rows / (w->depth.output * w->height.output * w->width.output)) *
                  w->depth.input * w->height.input * w->width.input * w->channels
            : matrix_extent(p, p->rows, p->a_row_stride, p->a_depth_stride, p->a_batch_strides);
    int64_t b =
        matrix_extent(p, p->columns, p->b_column_stride, p->b_depth_stride, p->b_batch_strides);
    return max_i64(max_i64(a, b), t->result_count);
}

/* Replaces each epilogue operation that could hide an error, magnify it or give NaN. */
static void simplify_epilogue(gpu_epilogue *epilogue) {
    for (gpu_epilogue_op *op = epilogue->ops; op < epilogue->ops + epilogue->count; op++) {
        if (op->code == EPILOGUE_ADD_SCALED || op->code == EPILOGUE_SCALE)
            op->alpha = op->alpha == 1 ? 1 : 0.5F;
        else if (op->code == EPILOGUE_CLAMP)
            op->alpha = -1000, op->beta = 1000;
        else if (op->code != EPILOGUE_ADD)
            op->code = op->operand >= 0 ? EPILOGUE_MULTIPLY : EPILOGUE_TANH;
    }
}

/* The inputs are scaled to give sums of about 1. Each operand starts at its own offset, so that no
 * sum is a sum of squares. */
static sard_status fill_inputs(autotuner *t) {
    double amplitude = pow(9.0 / t->work.arguments.depth, 0.25);
    uint32_t state = 1;
    for (int i = 0; i < PATTERN; i++) {
        state = state * 1664525 + 1013904223;
        double number = amplitude * (state * 0x1p-31 - 1);
        elements_write_float64(t->type, t->host->data, i, 1, &number);
    }
    size_t block = type_bytes(t->type, PATTERN), size = t->inputs->capacity;
    for (size_t at = 0; at < size; at += block)
        TRY(t->gpu->base.upload(t->queue, (char *)t->inputs->data + at, t->host->data,
                                size - at < block ? size - at : block, t->error));
    for (int i = 1; i < MAX_POINTERS; i++)
        t->work.pointers[i] = (char *)t->inputs->data + i * DEVICE_ALIGNMENT;
    return SARD_OK;
}

static sard_status start(autotuner *t, allocator *account, size_t workspace) {
    const device *where = &t->gpu->base;
    size_t inputs = type_bytes(t->type, largest_operand(t)) + MAX_POINTERS * DEVICE_ALIGNMENT;
    TRY(device_buffer_create(where, account, inputs, &t->inputs, t->error));
    TRY(device_buffer_create(where, account, type_bytes(t->type, t->result_count), &t->result,
                             t->error));
    TRY(device_buffer_create(where, account, workspace, &t->workspace, t->error));
    TRY(device_buffer_create(NULL, NULL, PATTERN * sizeof(float), &t->host, t->error));
    for (int i = 0; i < 2; i++)
        TRY(device_buffer_create(NULL, NULL, WINDOWS * WINDOW * sizeof(float), &t->samples[i],
                                 t->error));
    TRY(where->open_stream(where, NULL, &t->queue, t->error));
    t->work.pointers[0] = t->result->data;
    t->work.workspace = t->workspace->data;
    simplify_epilogue(&t->work.arguments.epilogue);
    return fill_inputs(t);
}

static void release(autotuner *t) {
    if (t->queue)
        t->gpu->base.close_stream(t->queue);
    buffer *held[] = {t->inputs, t->result, t->workspace, t->host, t->samples[0], t->samples[1]};
    for (size_t i = 0; i < COUNT_OF(held); i++)
        buffer_release(held[i]);
}

/* Runs a tactic and reads back `*count` samples of its result. They are set to NaN beforehand. */
static sard_status sample(autotuner *t, const gpu_tactic *tactic, float *samples, int64_t *count) {
    int64_t length = min_i64(t->result_count, WINDOW);
    int64_t windows = min_i64(divide_up(t->result_count, WINDOW), WINDOWS);
    size_t size = type_bytes(t->type, length);
    char *places[WINDOWS];
    memset(t->host->data, 0xff, size);
    for (int64_t i = 0; i < windows; i++) {
        int64_t first = (t->result_count - length) * i / max_i64(windows - 1, 1);
        places[i] = (char *)t->result->data + type_bytes(t->type, first);
        TRY(t->gpu->base.upload(t->queue, places[i], t->host->data, size, t->error));
    }
    TRY(tactic->run(t->queue, &t->work, t->error));
    *count = 0;
    for (int64_t i = 0; i < windows; i++) {
        TRY(t->gpu->base.download(t->queue, t->host->data, places[i], size, t->error));
        elements_convert(SARD_FLOAT32, samples + *count, t->type, t->host->data, length);
        *count += length;
    }
    return SARD_OK;
}

/* Compares a tactic's samples with those of the tiled kernel, which must be checked first. */
static sard_status check(autotuner *t, int index) {
    const float *wanted = t->samples[0]->data;
    float *got = t->samples[index > 0]->data;
    int64_t count;
    TRY(sample(t, t->gpu->tactics[index], got, &count));
    float tolerance = t->type != SARD_FLOAT32 || t->work.allows_tf32 ? 1e-2F : 1e-4F;
    for (int64_t i = 0; i < count; i++)
        if (!(fabsf(got[i] - wanted[i]) <= tolerance * (1 + fabsf(wanted[i]))))
            return fail(t->error, SARD_PROVIDER_ERROR,
                        "it gives %g where the tiled kernel gives %g", got[i], wanted[i]);
    return SARD_OK;
}

/* Times the tactic in a CUDA graph, as it will run, which leaves out the cost of launches. */
static sard_status measure(autotuner *t, const gpu_tactic *tactic, float *milliseconds) {
    const device *where = &t->gpu->base;
    TRY(where->begin_capture(t->queue, t->error));
    sard_status status = SARD_OK;
    for (int i = 0; status == SARD_OK && i < TIMED_RUNS; i++)
        status = tactic->run(t->queue, &t->work, t->error);
    cuda_graph *captured = NULL;
    sard_status ended =
        where->end_capture(t->queue, &captured, status == SARD_OK ? t->error : NULL);
    status = status == SARD_OK ? ended : status;
    *milliseconds = INFINITY;
    for (int round = 0; status == SARD_OK && round < 3; round++) {
        float elapsed = INFINITY;
        status = t->gpu->time(t->queue, captured, &elapsed, t->error);
        *milliseconds = fminf(*milliseconds, elapsed / TIMED_RUNS);
    }
    if (captured)
        where->destroy_graph(where, captured);
    return status;
}

static sard_status time_candidates(autotuner *t, const node *n, unsigned candidates,
                                   int32_t *winner) {
    TRY(check(t, TACTIC_TILED));
    float best = INFINITY;
    for (int index = 0; index < TACTIC_COUNT; index++) {
        if (!(candidates >> index & 1))
            continue;
        const gpu_tactic *tactic = t->gpu->tactics[index];
        float milliseconds = INFINITY;
        sard_status status = index == TACTIC_TILED ? SARD_OK : check(t, index);
        if (status == SARD_OK)
            status = measure(t, tactic, &milliseconds);
        if (status != SARD_OK) {
            log_message(status == SARD_UNSUPPORTED ? SARD_LOG_INFO : SARD_LOG_WARNING,
                        "%s '%s': the tactic %s is dropped: %s", n->op_type, n->name,
                        tactic_names[index], t->error->message);
            continue;
        }
        log_message(SARD_LOG_DEBUG, "%s '%s': the tactic %s takes %.4f ms", n->op_type, n->name,
                    tactic_names[index], milliseconds);
        if (milliseconds < best) {
            best = milliseconds;
            *winner = index;
        }
    }
    return SARD_OK;
}

/* If autotuning fails, as when the nominal shape is too large for memory, the tiled kernel wins. */
static int32_t choose_fastest(const preparer *p, const gpu_device *gpu, const node *n,
                              const gpu_matmul *work) {
    unsigned candidates = 0;
    size_t workspace = 0;
    for (int index = 0; index < TACTIC_COUNT; index++) {
        bool is_allowed = !(p->options->excluded_tactics >> index & 1);
        size_t needed = 0;
        if (gpu->tactics[index] && (is_allowed || index == TACTIC_TILED) &&
            gpu->tactics[index]->accepts(gpu, work, &needed)) {
            candidates |= (unsigned)is_allowed << index;
            workspace = needed > workspace ? needed : workspace;
        }
    }
    int32_t winner = TACTIC_TILED;
    if (candidates >> 1 == 0)
        return winner;
    const matmul_arguments *sizes = &work->arguments;
    sard_error reason;
    autotuner t = {.gpu = gpu,
                   .work = *work,
                   .type = sizes->y_type == GPU_FLOAT16 ? SARD_FLOAT16 : SARD_FLOAT32,
                   .result_count = (int64_t)sizes->batches.count * sizes->rows * sizes->columns,
                   .error = &reason};
    if (start(&t, p->unit->memory.account, workspace) != SARD_OK ||
        time_candidates(&t, n, candidates, &winner) != SARD_OK)
        log_message(SARD_LOG_WARNING, "%s '%s': its tactics could not be tried: %s", n->op_type,
                    n->name, reason.message);
    release(&t);
    return winner;
}

typedef struct outcome {
    struct {
        matmul_arguments arguments;
        int is_convolution;
    } key;
    int32_t tactic;
} outcome;

sard_status autotune(preparer *p, const gpu_device *gpu, const node *n, const gpu_matmul *nominal,
                     int32_t *tactic) {
    outcome wanted = {.key = {nominal->arguments, nominal->is_convolution}};
    outcome *known = table_find(&p->autotune_results, &wanted.key, sizeof wanted.key);
    if (!known) {
        wanted.tactic = choose_fastest(p, gpu, n, nominal);
        if (!(known = arena_copy(&p->temporary, &wanted, sizeof wanted)) ||
            !table_put(&p->autotune_results, &known->key, sizeof known->key, known))
            return fail_memory(p->error);
    }
    *tactic = known->tactic;
    return SARD_OK;
}
