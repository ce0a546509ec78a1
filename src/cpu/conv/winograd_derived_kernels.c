/* Tap (y, x) is packed times SMALL to the power x + y. The points are then 0, 1, -1, 2, -2 and
 * infinity, which take few operations, and the sums are scaled at the end. */
#include "cpu/conv/winograd_derived_kernels.h"

#include "cpu/simd/vector.h"

#if VEC_REGISTERS >= 32 || VEC_LANES >= 8

enum {
    TAPS = 9,
    /* Of a row, whose sums fit in registers at once. */
    PASS_POINTS = VEC_REGISTERS >= 32 ? WINOGRAD_SIDE : 2,
    ROW_PASSES = WINOGRAD_SIDE / PASS_POINTS,
    DEPTH_BLOCK = 512 / VEC_LANES, /* whose weights meet every point before the next ones do */
    HALF_BLOCK_BYTES = DEPTH_BLOCK * TAPS * sizeof(vec) / 2,
    INPUT_POINT = WINOGRAD_QUAD * VEC_LANES,
    INPUT_VECTOR = WINOGRAD_SIDE * WINOGRAD_SIDE * INPUT_POINT
};

/* The polynomial with these three coefficients, at one of the points. */
ALWAYS_INLINE vec at_point(int point, vec first, vec middle, vec last) {
    switch (point) {
    case 0:
        return first;
    case 1:
        return first + last + middle;
    case 2:
        return first + last - middle;
    case 3:
    case 4:
        return vec_fma(vec_broadcast(point == 3 ? 2 : -2), middle,
                       vec_fma(vec_broadcast(4), last, first));
    default:
        return last;
    }
}

static const float point_scales[WINOGRAD_SIDE] = {
    1, WINOGRAD_NEAR_SCALE, WINOGRAD_NEAR_SCALE, WINOGRAD_FAR_SCALE, WINOGRAD_FAR_SCALE, 2};

/* The channels from `begin` up to `end`, for the tiles from `tile` on. */
typedef struct depth_slice {
    const derived_block *block;
    int64_t tile, begin, end;
    /* The rows share the fetching of the next slice's weights, as two streams. */
    uintptr_t ahead, ahead_step;
    vec *rows; /* the taps at this row's point, which its first pass keeps for the others */
} depth_slice;

#define EACH_SUM                                                                                   \
    UNROLL                                                                                         \
    for (int64_t p = 0; p < PASS_POINTS; p++)                                                      \
        UNROLL                                                                                     \
    for (int64_t t = 0; t < tiles; t++)

ALWAYS_INLINE void multiply_pass(depth_slice *s, int y, int pass, int tiles) {
    const derived_block *block = s->block;
    int64_t point = (int64_t)y * WINOGRAD_SIDE;
    int64_t point_stride = block->point_stride, tile_stride = block->tile_stride;
    float *products = block->products + point * point_stride + s->tile * tile_stride;
    int64_t x[PASS_POINTS]; /* pairs start from point 1, so that both share their sums */
    UNROLL
    for (int p = 0; p < PASS_POINTS; p++)
        x[p] = (pass * PASS_POINTS + p + (ROW_PASSES > 1)) % WINOGRAD_SIDE;
    vec sums[PASS_POINTS][WINOGRAD_QUAD];
    if (s->begin > 0) {
        EACH_SUM sums[p][t] = vec_load(products + x[p] * point_stride + t * tile_stride);
    } else {
        EACH_SUM sums[p][t] = vec_zero();
    }
    const float *quad =
        block->inputs +
        s->tile / WINOGRAD_QUAD * divide_up(block->depth, VEC_LANES) * INPUT_VECTOR +
        point * INPUT_POINT + s->tile % WINOGRAD_QUAD * VEC_LANES;
    const float *taps = block->weights + s->begin * TAPS * VEC_LANES;
    uintptr_t ahead = s->ahead, ahead_step = s->ahead_step;
    bool keeps_rows = ROW_PASSES > 1 && y > 0 && y < WINOGRAD_SIDE - 1;
    vec *kept = s->rows;
    for (int64_t k = s->begin; k < s->end; k += VEC_LANES) {
        const float *input = quad + k / VEC_LANES * INPUT_VECTOR;
        const float *end = input + min_i64(VEC_LANES, s->end - k);
        do {
            vec row[3];
            UNROLL
            for (int64_t i = 0; i < 3; i++) {
                row[i] = keeps_rows && pass > 0 ? kept[i]
                                                : at_point(y, vec_load(taps + i * VEC_LANES),
                                                           vec_load(taps + (3 + i) * VEC_LANES),
                                                           vec_load(taps + (6 + i) * VEC_LANES));
                if (keeps_rows && pass == 0)
                    kept[i] = row[i];
            }
            kept += keeps_rows ? 3 : 0;
            taps += (int64_t)TAPS * VEC_LANES;
            if (pass == ROW_PASSES - 1) {
                __builtin_prefetch((const void *)ahead, 0, 2);
                __builtin_prefetch((const void *)(ahead + HALF_BLOCK_BYTES), 0, 2);
                ahead += ahead_step;
            }
            EACH_SUM sums[p][t] = vec_fma(vec_broadcast(input[x[p] * INPUT_POINT + t * VEC_LANES]),
                                          at_point((int)x[p], row[0], row[1], row[2]), sums[p][t]);
            KEEP_WALKING(input);
        } while (++input < end);
    }
    s->ahead = ahead;
    if (s->end == block->depth) {
        EACH_SUM sums[p][t] *= point_scales[y] * point_scales[x[p]];
    }
    KEEP_WALKING(products);
    EACH_SUM vec_store(products + x[p] * point_stride + t * tile_stride, sums[p][t]);
}

ALWAYS_INLINE void multiply_slice(depth_slice *s, int tiles) {
    UNROLL
    for (int y = 0; y < WINOGRAD_SIDE; y++) {
        UNROLL
        for (int pass = 0; pass < ROW_PASSES; pass++)
            multiply_pass(s, y, pass, tiles);
    }
}

static void winograd_derived_quad(depth_slice *s) {
    multiply_slice(s, WINOGRAD_QUAD);
}

static void winograd_derived_one(depth_slice *s) {
    multiply_slice(s, 1);
}

static void multiply(const derived_block *block) {
    int64_t passes = block->tiles / WINOGRAD_QUAD + block->tiles % WINOGRAD_QUAD;
    vec rows[ROW_PASSES > 1 ? 3 * DEPTH_BLOCK : 1];
    depth_slice s = {.block = block,
                     .rows = rows,
                     .ahead_step = (uintptr_t)divide_up(TAPS * (int64_t)sizeof(vec),
                                                        2 * passes * WINOGRAD_SIDE)};
    for (; s.begin < block->depth; s.begin = s.end) {
        s.end = min_i64(s.begin + DEPTH_BLOCK, block->depth);
        s.ahead = (uintptr_t)(block->weights + s.end * TAPS * VEC_LANES);
        for (s.tile = 0; s.tile + WINOGRAD_QUAD <= block->tiles; s.tile += WINOGRAD_QUAD)
            winograd_derived_quad(&s);
        for (; s.tile < block->tiles; s.tile++)
            winograd_derived_one(&s);
    }
}

DEFINE_KERNELS(winograd_derived) = {
    .multiply = multiply, .cost = ROW_PASSES > 1 ? 2 : 1.3, .lone_cost = ROW_PASSES > 1 ? 5 : 1.3};

#else

DEFINE_KERNELS(winograd_derived) = {.multiply = NULL};

#endif
