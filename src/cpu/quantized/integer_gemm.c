/* MatMulInteger and ConvInteger, with what follows them. The optimiser brings the other quantised
 * layers to these two. A constant B is packed once, and any other in each run. */
#include "base/os/machine.h"
#include "cpu/conv/convolution.h"
#include "cpu/matmul/gemm.h"
#include "cpu/quantized/integer_epilogue_bind.h"
#include "cpu/quantized/integer_pack.h"
#include "cpu/sharing.h"
#include "cpu/steps.h"
#include "ops/core/resolve.h"
#include "ops/linear/mat_mul.h"

#include <string.h>

/* This many multiply-adds of bytes take about the time and memory of one of floats. */
#define BYTES_PER_FLOAT 4

enum {
    /* A piece of a depthwise convolution is read once for each strip of its channels, so it should
     * stay in cache, but have enough pixels to pay for starting a strip. */
    DEPTHWISE_PIECE_BYTES = 32 << 10,
    DEPTHWISE_PIECE_PIXELS = 256,
    /* A piece's transformed inputs should stay in cache, but each piece transforms the weights. */
    WINOGRAD_PIECE_INPUTS = 3584, /* tiles times channels */
    LEAST_PIECE_TILES = 18,
    MOST_PIECE_TILES = 42,
    LEAST_WINOGRAD_CHANNELS = 32,
    /* For two threads */
    LEAST_SHARED_ROWS = 48,
    PIECES_FOR_TWO = 16,
    PIECE_COLUMNS = 64
};

typedef struct integer_parameters {
    int32_t weights; /* -1 when B is not packed ahead */
    int32_t has_zero_points;
    integer_epilogue_nodes epilogue;
} integer_parameters;

typedef struct integer_task {
    void (*kernel)(const integer_block *block);
    const tensor *a, *scratch;
    byte_operand a_scale;
    integer_source b;
    const uint8_t *packed;
    const tensor *repacked;
    bool has_zero_points;
    conv_geometry geometry;
    mat_mul_geometry batches; /* of a MatMulInteger with several matrices in B; else zeros */
    gemm_split split;
    integer_epilogue epilogue;
} integer_task;

/* The rows that a worker's scratch memory holds, as 1 plus their number among all the matrices. */
typedef struct held_rows {
    _Alignas(64) int64_t first;
} held_rows;

typedef struct integer_run {
    const integer_task *task;
    held_rows *held; /* for the first MANY_THREADS workers; more threads have a piece or two each */
} integer_run;

static void multiply_piece(const void *arguments, int64_t index, int worker) {
    const integer_run *run = arguments;
    const integer_task *task = run->task;
    const integer_source *b = &task->b;
    gemm_block piece;
    int64_t batch = gemm_piece(&task->split, index, &piece), matrix = batch;
    integer_block block = {.rows = piece.rows,
                           .columns = piece.columns,
                           .depth = b->taps * b->depth,
                           .row = piece.row,
                           .column = piece.column,
                           .geometry = &task->geometry,
                           .a = task->a->data,
                           .first_row = piece.row,
                           .channels = b->depth,
                           .a_scale = byte_scale_of(&task->a_scale),
                           .b_column = piece.column,
                           .b_columns = b->columns,
                           .b_has_zero_points = task->has_zero_points,
                           .scratch = worker_memory(task->scratch, worker),
                           .epilogue = &task->epilogue};
    if (task->batches.batches) {
        block.a += mat_mul_offset(&task->batches, 0, batch);
        block.row += batch * task->batches.rows;
        matrix = mat_mul_offset(&task->batches, 1, batch) / (b->depth * b->columns);
    } else {
        block.a += batch * b->depth;
        block.column += batch * b->columns;
    }
    block.b = task->packed ? task->packed : task->repacked->data;
    block.b += matrix * integer_packed_bytes(b);
    if (worker < MANY_THREADS) {
        int64_t first = 1 + batch * task->split.rows + piece.row;
        block.has_rows = run->held[worker].first == first;
        run->held[worker].first = first;
    }
    task->kernel(&block);
}

static void pack_part(const void *arguments, int64_t index, int worker) {
    (void)worker;
    const integer_task *task = arguments;
    integer_pack(&task->b, index, task->repacked->data);
}

static sard_status run_integer(const void *arguments, op_runtime *runtime, sard_error *error) {
    (void)error;
    const integer_task *task = arguments;
    if (task->repacked)
        parallel_for(runtime->pool, integer_pack_parts(&task->b), pack_part, task);
    held_rows held[MANY_THREADS] = {0};
    parallel_for(runtime->pool, task->split.count, multiply_piece,
                 &(integer_run){.task = task, .held = held});
    return SARD_OK;
}

static int64_t groups_of(const node *n) {
    return n->op == &op_conv_integer ? node_int(n, "group") : 0;
}

/* A's rows become the pixels of one line. */
static void measure_matrices(integer_task *task) {
    int64_t rows = tensor_count(task->a) / task->b.depth;
    if (task->b.matrices > 1) {
        mat_mul_measure(task->a, task->b.weights, &task->batches);
        rows = task->batches.rows;
    }
    task->geometry = (conv_geometry){.depth = pointwise_axis(1),
                                     .height = pointwise_axis(1),
                                     .width = pointwise_axis(rows),
                                     .batch = 1,
                                     .channels = task->b.depth};
}

static int64_t output_pixels(const conv_geometry *g) {
    return g->batch * g->depth.output * g->height.output * g->width.output;
}

static gemm_split split_into(int64_t matrices, int64_t rows, int64_t piece_rows, int64_t columns,
                             int64_t piece_columns) {
    gemm_split split = {.rows = rows,
                        .columns = columns,
                        .piece_rows = piece_rows,
                        .piece_columns = piece_columns,
                        .row_pieces = divide_up(rows, piece_rows),
                        .column_pieces = divide_up(columns, piece_columns),
                        .shares_by_rows = true};
    split.count = matrices * split.row_pieces * split.column_pieces;
    return split;
}

/* This and the next two functions set the task's kernel, split and scratch, and return its name. */
static const char *plan_depthwise(binder *b, integer_task *task) {
    const integer_source *source = &task->b;
    const struct integer_gemm_kernels *kernels = source->kernels;
    int64_t rows = output_pixels(&task->geometry), columns = source->columns;
    int64_t most = max_i64(DEPTHWISE_PIECE_PIXELS, DEPTHWISE_PIECE_BYTES / columns);
    int64_t grain =
        min_i64(grain_for(rows, columns * source->taps / BYTES_PER_FLOAT, binder_threads(b)), most);
    if (binder_threads(b) == 2 && grain < rows)
        grain = divide_up(rows, round_up(divide_up(rows, most), 2));
    task->split = split_into(1, rows, grain, columns, columns);
    bool slides = kernels->slide && kernels->can_slide(&task->geometry);
    int64_t bytes = slides ? SLIDE_PADDING_PIXELS * columns
                           : kernels->scratch_bytes(grain, source->taps, columns);
    task->scratch = binder_worker_space(b, (size_t)bytes);
    task->kernel = slides ? kernels->slide : kernels->depthwise;
    return slides ? "integer_depthwise_sliding" : "integer_depthwise";
}

static bool is_dense_three(const window_axis *axis) {
    return axis->kernel == 3 && axis->stride == 1 && axis->dilation == 1;
}

/* Returns NULL if Winograd cannot take the layer, or would be slower. The sums are the same either
 * way, so the choice may depend on the batch and the threads. */
static const char *plan_winograd(binder *b, integer_task *task) {
    const conv_geometry *g = &task->geometry;
    const integer_source *source = &task->b;
    int64_t channels = source->depth, columns = source->columns, threads = binder_threads(b);
    if (!source->kernels->winograd || task->has_zero_points || !is_dense_three(&g->height) ||
        !is_dense_three(&g->width) || !is_flat(g) || channels % WINOGRAD_UNIT != 0 ||
        columns % WINOGRAD_UNIT != 0 || min_i64(channels, columns) < LEAST_WINOGRAD_CHANNELS)
        return NULL;
    int64_t tiles = g->batch * divide_up(g->height.output, WINOGRAD_SIDE) *
                    divide_up(g->width.output, WINOGRAD_SIDE);
    int64_t pieces = divide_up(
        tiles, clamp_i64(WINOGRAD_PIECE_INPUTS / channels, LEAST_PIECE_TILES, MOST_PIECE_TILES));
    if (pieces >= threads)
        pieces = round_up(pieces, threads);
    /* Cycles on a Zen 3, for two channels by a vector of columns. */
    if (26 * tiles + 50 * pieces >= 3 * output_pixels(g))
        return NULL;
    int64_t column_pieces = divide_up(threads, pieces * source->matrices);
    task->split = split_into(source->matrices, tiles, divide_up(tiles, pieces), columns,
                             round_up(divide_up(columns, column_pieces), WINOGRAD_UNIT));
    task->scratch = binder_worker_space(
        b, (size_t)source->kernels->winograd_scratch_bytes(task->split.piece_rows, channels));
    task->kernel = source->kernels->winograd;
    return "integer_conv_winograd";
}

/* Preparing rows costs as much as multiplying them by dozens of columns. So each of two threads has
 * rows of its own if there are enough, and prepares them once for all their pieces. */
static gemm_split split_for_two(const gemm_split *alone, int64_t matrices, int64_t depth) {
    int64_t row_pieces = alone->row_pieces;
    /* Both threads then read all of B, which costs less if it is small. */
    bool is_small = alone->columns * depth <= machine_cache_size() / 2;
    if (matrices * row_pieces % 2 && alone->rows >= (is_small ? 1 : 2) * (int64_t)LEAST_SHARED_ROWS)
        row_pieces++;
    int64_t column_pieces =
        max_i64(alone->column_pieces, divide_up(PIECES_FOR_TWO, matrices * row_pieces));
    return split_into(matrices, alone->rows, divide_up(alone->rows, row_pieces), alone->columns,
                      round_up(divide_up(alone->columns, column_pieces), PIECE_COLUMNS));
}

static const char *plan_products(binder *b, const step *s, integer_task *task) {
    const integer_source *source = &task->b;
    int64_t depth = source->taps * source->depth;
    int64_t matrices = task->batches.batches ? task->batches.batches : source->matrices;
    int64_t rows = output_pixels(&task->geometry), floats = divide_up(depth, BYTES_PER_FLOAT);
    task->split =
        gemm_split_work(s->provider, matrices, rows, source->columns, floats, binder_threads(b));
    if (binder_threads(b) == 2 && task->split.count > 1) {
        gemm_split alone = gemm_split_work(s->provider, matrices, rows, source->columns, floats, 1);
        gemm_split own = split_for_two(&alone, matrices, depth);
        /* A few pieces are even only if they pair up. */
        if (own.count >= PIECES_FOR_TWO / 2 || matrices * own.row_pieces % 2 == 0)
            task->split = own;
    }
    task->scratch = binder_worker_space(
        b, (size_t)source->kernels->scratch_bytes(task->split.piece_rows, depth, 0));
    task->kernel = source->kernels->multiply;
    return s->nodes[0]->op == &op_conv_integer ? "integer_conv" : "integer_gemm";
}

/* Whether B's zero points, if any, are one number or one for each of `count` columns. */
static bool is_row_of(const tensor *zero_points, int64_t count) {
    return !zero_points || facts_count(zero_points) == 1 ||
           (zero_points->rank == 1 && zero_points->shape[0] == count);
}

/* The kernels take these types and shapes of B and of its zero points. */
static bool can_pack(const node *n, const tensor *weights, const tensor *zero_points) {
    int64_t groups = groups_of(n);
    if (facts_count(weights) <= 0 || weights->rank < 2 || !type_in(weights->type, TYPES_BYTE) ||
        (zero_points && zero_points->type != weights->type))
        return false;
    if (groups == 0)
        return is_row_of(zero_points, weights->shape[weights->rank - 1]);
    return weights->rank >= 3 && weights->rank <= 5 && weights->shape[0] % groups == 0 &&
           is_row_of(zero_points, weights->shape[0]);
}

static sard_status integer_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    const integer_parameters *parameters = s->parameters;
    const tensor *weights = binder_peek(b, n->inputs[1]), *sums = binder_peek(b, n->outputs[0]);
    const tensor *a_zero_point = binder_read(b, node_input(n, 2));
    if (tensor_count(sums) == 0) {
        binder_write(b, n->outputs[0], NULL);
        return binder_bind_unfused(b, s, 1);
    }
    bool is_packed = parameters->weights >= 0, convolves = n->op == &op_conv_integer;
    if (!is_packed && (!can_pack(n, weights, binder_peek(b, node_input(n, 3))) ||
                       (a_zero_point && tensor_count(a_zero_point) != 1))) {
        decline_fusion(s->kind->name, n, "no kernel takes weights or zero points of this form");
        TRY(binder_bind_plain(b, n));
        return binder_bind_unfused(b, s, 1);
    }
    integer_task task = {.a = convolves ? read_channels_last(b, n->inputs[0])
                                        : binder_read_dense(b, n->inputs[0])};
    task.a_scale = (byte_operand){.zero_point = a_zero_point, .type = task.a->type};
    if (is_packed) {
        task.b = integer_source_of(s->provider, weights, NULL, groups_of(n));
        task.packed = binder_weights(b, parameters->weights);
        task.has_zero_points = parameters->has_zero_points;
    } else {
        task.b = integer_source_of(s->provider, binder_read_dense(b, n->inputs[1]),
                                   binder_read_dense(b, node_input(n, 3)), groups_of(n));
        task.repacked =
            binder_scratch(b, SARD_UINT8, task.b.matrices * integer_packed_bytes(&task.b));
        task.has_zero_points = true;
    }
    int64_t strides[MAX_RANK];
    if (convolves) {
        TRY(conv_geometry_measure(b, n, weights->shape + 2, &task.geometry));
        strides_channels_last(sums, strides);
    } else {
        measure_matrices(&task);
    }
    const char *name = task.b.is_depthwise ? plan_depthwise(b, &task) : plan_winograd(b, &task);
    if (!name)
        name = plan_products(b, s, &task);
    int fused_nodes = integer_epilogue_bind(b, s, &parameters->epilogue, convolves ? strides : NULL,
                                            convolves ? 1 : sums->rank - 1, &task.epilogue);
    binder_emit(b, name, run_integer, &task, sizeof task,
                2 * (double)tensor_count(sums) * (double)(task.b.taps * task.b.depth));
    return binder_bind_unfused(b, s, fused_nodes);
}

static sard_status pack_weights(preparer *p, const node *n, integer_parameters *parameters) {
    value *weights = n->inputs[1], *zero_points = node_input(n, 3);
    const value *a_zero_point = node_input(n, 2);
    if (!weights->is_constant || (zero_points && !zero_points->is_constant) ||
        (a_zero_point && facts_count(&a_zero_point->facts) != 1) ||
        !can_pack(n, &weights->facts, zero_points ? &zero_points->facts : NULL))
        return SARD_OK;
    integer_source source = integer_source_of(
        p->provider, &weights->facts, zero_points ? &zero_points->facts : NULL, groups_of(n));
    size_t size = (size_t)(source.matrices * integer_packed_bytes(&source));
    void *packed;
    int64_t form[] = {weights->facts.type,
                      source.kernels->panel,
                      source.matrices,
                      source.taps,
                      source.depth,
                      source.depth_stride,
                      0};
    TRY(preparer_digest(p, zero_points, &form[6]));
    TRY(preparer_pack(p, weights, form, sizeof form, size, &parameters->weights, &packed));
    if (packed) {
        integer_task task = {.b = source, .repacked = &(tensor){.data = memset(packed, 0, size)}};
        parallel_for(p->pool, integer_pack_parts(&source), pack_part, &task);
    }
    parameters->has_zero_points = integer_has_zero_points(&source);
    preparer_spend(p, weights);
    if (zero_points)
        preparer_spend(p, zero_points);
    return SARD_OK;
}

static sard_status integer_claim(preparer *p, node *n) {
    if (n->op != &op_mat_mul_integer && n->op != &op_conv_integer)
        return SARD_OK;
    step *s = preparer_add_step(p, &cpu_integer_gemm, n, sizeof(integer_parameters));
    if (!s)
        return fail_memory(p->error);
    integer_parameters *parameters = s->parameters;
    parameters->weights = -1;
    TRY(pack_weights(p, n, parameters));
    return integer_epilogue_claim(p, s, &parameters->epilogue);
}

const step_kind cpu_integer_gemm = {
    .name = "integer_gemm", .claim = integer_claim, .bind = integer_bind};
