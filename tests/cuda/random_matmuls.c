/* Runs seeded matmuls on one variant of the tactic `mma`, and compares each with the tiled kernel.
 * It calls the tactics directly, to reach every mix of types, strides and alignments.
 *
 * Usage: random_matmuls VARIANT COUNT [NAME[=NUMBER]]...
 * NAME=NUMBER sets a variable of the stand-in, and NAME prints one at the end. */
#include "base/checked.h"
#include "base/element.h"
#include "fuse/epilogue_code.h"
#include "gpu/tactics/tactic.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void stand_in_set(const char *name, long long value);
long long stand_in_get(const char *name);
const char *stand_in_take_violations(void);

enum {
    MARGIN = 16 /* elements after the result, which must stay as they are */
};

static const sard_type types[] = {SARD_FLOAT32, SARD_FLOAT16, SARD_BFLOAT16};
static const gpu_device *gpu;
static stream *queue;
static sard_error error;
static void *held[2 * MAX_POINTERS];
static int held_count;
static uint32_t state;
static bool is_ragged; /* whether this matmul may have odd sizes and addresses */

static void require(bool holds, const char *what) {
    if (holds)
        return;
    fprintf(stderr, "%s\n%s", what, stand_in_take_violations());
    exit(1);
}

#define CHECK(call) require((call) == SARD_OK, error.message)

static int pick(int least, int most) {
    state = state * 1664525 + 1013904223;
    return least + (int)(state >> 8) % (most - least + 1);
}

static int pick_size(int least, int most) {
    int size = pick(least, most);
    return is_ragged && pick(0, 1) ? size : (int)round_up(size, 8);
}

static char *allocate(size_t size) {
    CHECK(gpu->base.allocate(&gpu->base, size + (size == 0), &held[held_count], &error));
    return held[held_count++];
}

static char *allocate_elements(int type, int count) {
    size_t skipped = is_ragged && pick(0, 5) == 0 ? type_bytes(types[type], pick(1, 3)) : 0;
    return allocate(skipped + type_bytes(types[type], count)) + skipped;
}

/* Sixteenths make the sums exact in any order. */
static char *upload_random(int type, int count, uint32_t seed) {
    char *to = allocate_elements(type, count), *from = malloc(sizeof(float) * (count + 1));
    for (int i = 0; i < count; i++) {
        seed = seed * 1664525 + 1013904223;
        double x = ((int)(seed >> 27) - 16) / 16.0;
        elements_write_float64(types[type], from, i, 1, &x);
    }
    if (count > 0)
        CHECK(gpu->base.upload(queue, to, from, type_bytes(types[type], count), &error));
    free(from);
    return to;
}

/* Lays out a factor, with gaps and broadcast batches, and returns how many elements it spans. */
static int lay_out(const matmul_arguments *p, int lines, bool is_along_depth, int *line_stride,
                   int *depth_stride, int *batch_strides) {
    int inner = is_along_depth ? p->depth : lines, outer = is_along_depth ? lines : p->depth;
    int pitch = inner + pick_size(0, 2), span = inner && outer ? (outer - 1) * pitch + inner : 0;
    *line_stride = is_along_depth ? pitch : 1;
    *depth_stride = is_along_depth ? 1 : pitch;
    for (int axis = p->batches.rank - 1; axis >= 0; axis--) {
        batch_strides[axis] = pick(0, 3) ? span + pick_size(0, 1) : 0;
        span += (p->batches.shape[axis] - 1) * batch_strides[axis];
    }
    return span;
}

static void make_gemm(matmul_arguments *p, int spans[2]) {
    p->batches = (gpu_space){.rank = pick(0, 3) ? 0 : pick(1, 2), .count = 1};
    for (int axis = 0; axis < p->batches.rank; axis++)
        p->batches.count *= p->batches.shape[axis] = 2;
    bool is_tall = p->batches.rank == 0 && pick(0, 3) == 0;
    p->rows = is_tall ? pick(257, 300) : pick(1, 140 / p->batches.count);
    p->columns = pick_size(1, is_tall ? 48 : 140 / p->batches.count);
    p->depth = pick(0, 15) == 0 ? 0 : pick_size(1, p->rows * p->columns < 2000 ? 560 : 210);
    spans[0] = lay_out(p, p->rows, !is_ragged || pick(0, 5), &p->a_row_stride, &p->a_depth_stride,
                       p->a_batch_strides);
    spans[1] = lay_out(p, p->columns, pick(0, 1), &p->b_column_stride, &p->b_depth_stride,
                       p->b_batch_strides);
}

static void make_convolution(matmul_arguments *p, int spans[2]) {
    gpu_window_axis *axes[] = {&p->window.width, &p->window.height, &p->window.depth};
    int rank = pick(1, 3), groups = pick(0, 2) ? 1 : pick(2, 3), channels = pick_size(1, 24);
    p->rows = pick(1, 2);
    p->depth = channels;
    p->window.channels = channels * groups;
    spans[0] = p->rows * p->window.channels;
    for (int i = 0; i < 3; i++) {
        gpu_window_axis *axis = axes[i];
        *axis = (gpu_window_axis){.input = 1, .output = 1, .taps = 1, .stride = 1, .dilation = 1};
        if (i < rank) {
            axis->output = pick(1, rank == 1 ? 70 : rank == 2 ? 9 : 4);
            axis->taps = pick(1, rank == 1 ? 12 : 3);
            axis->stride = pick(1, 2);
            axis->dilation = pick(1, 2);
            axis->pad = pick(-1, 3);
            int span = (axis->output - 1) * axis->stride + (axis->taps - 1) * axis->dilation + 1;
            axis->input = (int)max_i64(span - axis->pad - pick(-1, 1), 1);
        }
        p->rows *= axis->output;
        p->depth *= axis->taps;
        spans[0] *= axis->input;
    }
    p->columns = pick_size(1, 80 / groups);
    p->batches = (gpu_space){.rank = 1, .count = groups, .shape = {groups}};
    p->a_depth_stride = p->b_depth_stride = 1;
    p->b_column_stride = p->depth;
    p->b_batch_strides[0] = p->columns * p->depth;
    spans[1] = groups * p->b_batch_strides[0];
}

/* The operations are those with a fast path, and two without. */
static void make_epilogue(gpu_matmul *work) {
    static const int codes[] = {EPILOGUE_ADD,       EPILOGUE_ADD,        EPILOGUE_ADD_SCALED,
                                EPILOGUE_MULTIPLY,  EPILOGUE_SUBTRACT,   EPILOGUE_SCALE,
                                EPILOGUE_CLAMP,     EPILOGUE_LEAKY_RELU, EPILOGUE_GELU,
                                EPILOGUE_SWISH,     EPILOGUE_GELU_TANH,  EPILOGUE_TANH,
                                EPILOGUE_HARD_SWISH};
    matmul_arguments *p = &work->arguments;
    int columns = p->columns * (work->is_convolution ? p->batches.count : 1);
    int rows = p->rows * (work->is_convolution ? 1 : p->batches.count), operands = 0;
    p->epilogue.count = pick(0, 4);
    for (gpu_epilogue_op *op = p->epilogue.ops; op < p->epilogue.ops + p->epilogue.count; op++) {
        *op = (gpu_epilogue_op){.code = codes[pick(0, COUNT_OF(codes) - 1)], .operand = -1};
        op->alpha = op->code == EPILOGUE_CLAMP ? -5 : 0.75F;
        op->beta = 6;
        if (op->code >= EPILOGUE_SCALE)
            continue;
        op->operand = operands++;
        op->type = pick(GPU_FLOAT32, GPU_BFLOAT16);
        op->column_stride = pick(0, 3) ? 1 : 2 * pick(0, 1);
        int width = (columns - 1) * op->column_stride + 1;
        op->row_stride = pick(0, 1) ? width + pick_size(0, 1) : 0;
        work->pointers[FIRST_OPERAND + op->operand] =
            upload_random(op->type, (rows - 1) * op->row_stride + width, state);
    }
}

/* Gives the result and its margin, which the caller frees. New device memory holds NaN. */
static double *run(const gpu_tactic *tactic, gpu_matmul work, int count) {
    sard_type type = types[work.arguments.y_type];
    work.pointers[0] = allocate_elements(work.arguments.y_type, count + MARGIN);
    CHECK(tactic->run(queue, &work, &error));
    double *result = malloc(sizeof(double) * (count + MARGIN));
    char *bytes = malloc(type_bytes(type, count + MARGIN));
    CHECK(gpu->base.download(queue, bytes, work.pointers[0], type_bytes(type, count + MARGIN),
                             &error));
    elements_read_float64(type, bytes, 0, count + MARGIN, result);
    free(bytes);
    return result;
}

static void compare(const double *got, const double *wanted, int count, int type) {
    double last_place = type == GPU_FLOAT32 ? 0 : type == GPU_FLOAT16 ? 0x1p-10 : 0x1p-7;
    for (int i = 0; i < count + MARGIN; i++) {
        double tolerance = (last_place + 1e-5) * fabs(wanted[i]) + 1e-5;
        if (i < count ? fabs(got[i] - wanted[i]) <= tolerance : isnan(got[i]))
            continue;
        fprintf(stderr, "element %d of %d is %g, not %g\n", i, count, got[i], wanted[i]);
        require(false, "the results differ");
    }
}

/* Returns false if the variant declines the matmul. */
static bool check_one(int variant) {
    gpu_matmul work = {.is_convolution = pick(0, 4) < 2, .variant = variant};
    matmul_arguments *p = &work.arguments;
    int spans[2];
    is_ragged = pick(0, 4) < 2;
    (work.is_convolution ? make_convolution : make_gemm)(p, spans);
    p->y_type = pick(GPU_FLOAT32, GPU_BFLOAT16);
    p->a_type = p->b_type = gpu->architecture >= 80 ? pick(GPU_FLOAT16, GPU_BFLOAT16) : GPU_FLOAT16;
    work.pointers[1] = upload_random(p->a_type, spans[0], state);
    work.pointers[2] = upload_random(p->b_type, spans[1], ~state);
    make_epilogue(&work);
    gpu_matmul plain = work;
    plain.variant = 0;

    const gpu_tactic *mma = gpu->tactics[TACTIC_MMA];
    size_t workspace;
    if (!mma->accepts(gpu, &work, &workspace)) {
        require(variant > 4, "only a variant that splits the depth may decline");
        return false;
    }
    work.workspace = workspace ? allocate(workspace) : NULL;
    int count = p->batches.count * p->rows * p->columns;
    double *got = run(mma, work, count), *wanted = run(gpu->tactics[TACTIC_TILED], plain, count);
    compare(got, wanted, count, p->y_type);
    free(got);
    free(wanted);
    return true;
}

int main(int count, char **words) {
    require(count >= 3, "usage: random_matmuls VARIANT COUNT [NAME[=NUMBER]]...");
    for (int i = 3; i < count; i++) {
        char *sign = strchr(words[i], '=');
        if (sign) {
            *sign = 0;
            stand_in_set(words[i], strtol(sign + 1, NULL, 10));
        }
    }
    CHECK(cuda_open(0, &gpu, &error));
    CHECK(gpu->load_kernels(gpu, &error));
    CHECK(gpu->base.open_stream(&gpu->base, NULL, &queue, &error));
    int variant = (int)strtol(words[1], NULL, 10);
    state = (uint32_t)(100 * variant + gpu->architecture);
    for (long left = strtol(words[2], NULL, 10); left > 0;) {
        left -= check_one(variant);
        CHECK(gpu->base.wait(queue, &error));
        while (held_count > 0)
            gpu->base.release(&gpu->base, held[--held_count]);
    }
    for (int i = 3; i < count; i++)
        printf("%s=%lld\n", words[i], stand_in_get(words[i]));
    const char *violations = stand_in_take_violations();
    fputs(violations, stderr);
    return *violations != 0;
}
