#include "quantize/blocks.h"

#include "ops/core/compose.h"

#include <float.h>
#include <math.h>
#include <string.h>

#define COLUMNS_PER_TASK 16
#define ACCURACY_INT8 4 /* the accuracy_level that lets the input be rounded to 8 bits */

/* A block of 4 bits tries this many grids: each step with the two nearest zero points. The steps
 * cut the block's range into LEAST_STEPS and more, so that some grids clip its ends. */
#define GRIDS 32
#define LEAST_STEPS 14.0F
#define STEPS_APART 0.25F

/* The inputs were few, so every weight counts at least this share of its block's mean. */
#define LEAST_IMPORTANCE 0.1F

typedef struct grid {
    float scale, zero_point;
} grid;

typedef struct loss {
    double energy, noise;
} loss;

typedef struct rounding {
    const float *numbers, *importance;
    int64_t column_stride, depth_stride;
    const block_matrix *to;
    loss *losses; /* by worker */
} rounding;

/* Gives `low` for NaN. */
static inline float round_between(float number, float low, float high) {
    number = number > low ? number : low;
    number = number < high ? number : high;
    return number + 0x1.8p23F - 0x1.8p23F;
}

/* A scale that bfloat16 holds exactly takes half the memory when the model runs. */
static float shorten(float scale, bool rounds_up) {
    uint32_t bits;
    scale = scale > FLT_MIN ? scale : FLT_MIN;
    memcpy(&bits, &scale, sizeof bits);
    bits = (bits + (rounds_up ? 0xffff : 0x8000)) & 0xffff0000;
    memcpy(&scale, &bits, sizeof scale);
    return scale;
}

/* Rounds to each grid, and fits the scale to those codes by weighted least squares. */
static grid search_grid(const float *x, const float *importance, float lowest, float highest) {
    float range = highest - lowest;
    if (!(range > 16 * FLT_MIN && range <= FLT_MAX))
        return (grid){.scale = FLT_MIN, .zero_point = 8};
    float steps[GRIDS], low[GRIDS], high[GRIDS], products[GRIDS] = {0}, squares[GRIDS] = {0};
    float middle = (highest + lowest) / range / 2;
    for (int g = 0; g < GRIDS; g++) {
        steps[g] = LEAST_STEPS + STEPS_APART * (float)(g >> 1);
        low[g] = -round_between(7 + (float)(g & 1) - middle * steps[g], 0, 15);
        high[g] = low[g] + 15;
    }
    for (int k = 0; k < WEIGHT_BLOCK; k++) {
        float unit = x[k] / range, weight = importance[k];
        for (int g = 0; g < GRIDS; g++) {
            float code = round_between(unit * steps[g], low[g], high[g]), weighted = weight * code;
            products[g] += weighted * unit;
            squares[g] += weighted * code;
        }
    }
    int best = 0;
    for (int g = 1; g < GRIDS; g++)
        if (products[g] * products[g] * squares[best] >
            products[best] * products[best] * squares[g])
            best = g;
    return (grid){.scale = shorten(products[best] / squares[best] * range, false),
                  .zero_point = -low[best]};
}

static grid choose_grid(const float *x, const float *importance, int bits) {
    float lowest = 0, highest = 0;
    for (int k = 0; k < WEIGHT_BLOCK; k++) {
        lowest = x[k] < lowest ? x[k] : lowest;
        highest = x[k] > highest ? x[k] : highest;
    }
    if (bits == 4)
        return search_grid(x, importance, lowest, highest);
    /* Pairs of codes that add up to at most 128 cost a third of a bit, and let AVX2 multiply much
     * faster: see cpu/quantized/nbits/nbits_kernels.h. */
    float peak = fmaxf(highest, -lowest);
    for (int k = 0; k < WEIGHT_BLOCK; k += 2)
        peak = fabsf(x[k] + x[k + 1]) > peak ? fabsf(x[k] + x[k + 1]) : peak;
    return (grid){.scale = shorten(peak / 127, true), .zero_point = 128};
}

static void round_block(const block_matrix *to, int64_t column, int64_t block, const float *x,
                        const float *importance, loss *sum) {
    grid chosen = choose_grid(x, importance, to->bits);
    float top = (float)((1 << to->bits) - 1), levels[WEIGHT_BLOCK];
    for (int k = 0; k < WEIGHT_BLOCK; k++)
        levels[k] = round_between(x[k] / chosen.scale, -chosen.zero_point, top - chosen.zero_point);
    uint8_t codes[WEIGHT_BLOCK];
    loss own = {0};
    for (int k = 0; k < WEIGHT_BLOCK; k++) {
        double number = x[k], miss = (double)levels[k] * chosen.scale - number;
        own.energy += importance[k] * number * number;
        own.noise += importance[k] * miss * miss;
        codes[k] = (uint8_t)(levels[k] + chosen.zero_point);
    }
    sum->energy += own.energy;
    sum->noise += own.noise;
    int64_t index = column * to->scales.shape[1] + block;
    ((float *)to->scales.data)[index] = chosen.scale;
    uint8_t *bytes = (uint8_t *)to->codes.data + index * to->codes.shape[2];
    if (to->bits == 8) {
        memcpy(bytes, codes, sizeof codes);
        return;
    }
    for (int k = 0; k < WEIGHT_BLOCK; k += 2)
        bytes[k / 2] = (uint8_t)(codes[k] | codes[k + 1] << 4);
    uint8_t *zeros =
        (uint8_t *)to->zero_points.data + column * to->zero_points.shape[1] + block / 2;
    *zeros = (uint8_t)(block % 2 ? *zeros | (int)chosen.zero_point << 4 : (int)chosen.zero_point);
}

/* The shares have a mean of about 1. They are equal if nothing usable was measured. */
static void share_importance(const float *given, int64_t count, float *shares) {
    float mean = 0;
    for (int64_t k = 0; given && k < count; k++)
        mean += given[k] / (float)count;
    bool is_usable = given && isnormal(mean);
    for (int64_t k = 0; k < WEIGHT_BLOCK; k++)
        shares[k] = is_usable && k < count ? given[k] / mean + LEAST_IMPORTANCE : 1;
}

static void round_columns(const void *arguments, int64_t begin, int64_t end, int worker) {
    const rounding *r = arguments;
    loss sum = r->losses[worker];
    for (int64_t first = 0; first < r->to->depth; first += WEIGHT_BLOCK) {
        int64_t count = min_i64(WEIGHT_BLOCK, r->to->depth - first);
        float x[WEIGHT_BLOCK] = {0}, importance[WEIGHT_BLOCK];
        share_importance(r->importance ? r->importance + first : NULL, count, importance);
        for (int64_t column = begin; column < end; column++) {
            for (int64_t k = 0; k < count; k++)
                x[k] = r->numbers[column * r->column_stride + (first + k) * r->depth_stride];
            round_block(r->to, column, first / WEIGHT_BLOCK, x, importance, &sum);
        }
    }
    r->losses[worker] = sum;
}

sard_status blocks_round(const tensor *weights, weight_axes axes, const float *importance,
                         thread_pool *pool, allocator *account, block_matrix *result,
                         sard_error *error) {
    int64_t columns = weights->shape[axes.channel], depth = weights->shape[axes.depth];
    int64_t blocks = divide_up(depth, WEIGHT_BLOCK);
    result->depth = depth;
    result->codes = (tensor){
        .type = SARD_UINT8, .rank = 3, .shape = {columns, blocks, WEIGHT_BLOCK * result->bits / 8}};
    result->scales = (tensor){.type = SARD_FLOAT32, .rank = 2, .shape = {columns, blocks}};
    result->zero_points =
        (tensor){.type = SARD_UINT8, .rank = 2, .shape = {columns, divide_up(blocks, 2)}};
    TRY(tensor_allocate(&result->codes, account, error));
    TRY(tensor_allocate(&result->scales, account, error));
    if (result->bits == 4)
        TRY(tensor_allocate(&result->zero_points, account, error));
    loss losses[MAX_THREADS] = {0}, total = {0};
    rounding work = {.numbers = weights->data,
                     .importance = result->bits == 4 ? importance : NULL,
                     .column_stride = axes.channel == 0 ? depth : 1,
                     .depth_stride = axes.channel == 0 ? 1 : columns,
                     .to = result,
                     .losses = losses};
    thread_pool_start(pool);
    parallel_ranges(pool, columns, COLUMNS_PER_TASK, round_columns, &work);
    for (int worker = 0; worker < pool->threads; worker++) {
        total.energy += losses[worker].energy;
        total.noise += losses[worker].noise;
    }
    result->is_close =
        weights_are_close(result->bits == 4 ? SARD_INT4 : SARD_INT8, total.energy, total.noise);
    return thread_pool_check(pool, error);
}

void blocks_release(block_matrix *matrix) {
    tensor_release(&matrix->codes);
    tensor_release(&matrix->scales);
    tensor_release(&matrix->zero_points);
}

value *blocks_multiply(builder *b, const block_matrix *matrix, value *x, bool rounds_input) {
    value *inputs[] = {x, weights_share(b, &matrix->codes), weights_share(b, &matrix->scales),
                       weights_share(b, &matrix->zero_points)};
    return build(b, &op_mat_mul_nbits, inputs, inputs[3] ? 4 : 3,
                 WITH(SET_INT("K", matrix->depth), SET_INT("N", matrix->codes.shape[0]),
                      SET_INT("bits", matrix->bits), SET_INT("block_size", WEIGHT_BLOCK),
                      SET_INT("accuracy_level", rounds_input ? ACCURACY_INT8 : 0)));
}

value *blocks_gather(builder *b, const block_matrix *matrix, value *indices, bool is_tied) {
    int64_t shape[] = {matrix->codes.shape[0], matrix->depth * matrix->bits / 8};
    tensor codes = matrix->codes;
    if (!is_tied)
        tensor_set_shape(&codes, 2, shape);
    value *rows = weights_share(b, &codes);
    if (is_tied)
        rows = BUILD(b, op_reshape, rows, build_ints(b, shape, 2));
    value *inputs[] = {rows, indices, weights_share(b, &matrix->scales),
                       weights_share(b, &matrix->zero_points)};
    return build(b, &op_gather_block_quantized, inputs, inputs[3] ? 4 : 3,
                 WITH(SET_INT("bits", matrix->bits), SET_INT("block_size", WEIGHT_BLOCK)));
}
