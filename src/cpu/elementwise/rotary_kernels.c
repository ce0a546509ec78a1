#include "cpu/elementwise/rotary_kernels.h"

#include "cpu/simd/vector.h"

#include <string.h>

static void rotate_halves(const rotary_heads *token, const float *x, float *y) {
    const int64_t pairs = token->pairs;
    for (int64_t i = 0; i < pairs; i += VEC_LANES) {
        int64_t lanes = pairs - i;
        vec cosines = vec_load_some(token->cosines + i, lanes);
        vec sines = vec_load_some(token->sines + i, lanes);
        vec real = vec_load_some(x + i, lanes), imaginary = vec_load_some(x + pairs + i, lanes);
        vec_store_some(y + i, vec_fma(cosines, real, -(sines * imaginary)), lanes);
        vec_store_some(y + pairs + i, vec_fma(cosines, imaginary, sines * real), lanes);
    }
}

static void rotate_interleaved(const rotary_heads *token, const float *x, float *y) {
    vec_int lane = {0};
    UNROLL
    for (int i = 0; i < VEC_LANES; i++)
        lane[i] = i;
    const vec_int pair = lane >> 1, partner = lane ^ 1;
    const vec_bits real_signs = (vec_bits)partner << 31;
    for (int64_t i = 0; i < token->pairs; i += VEC_LANES / 2) {
        int64_t left = token->pairs - i;
        vec cosines = vec_load_some(token->cosines + i, left);
        vec sines = vec_load_some(token->sines + i, left);
        vec own = vec_load_some(x + 2 * i, 2 * left);
        vec crossed = vec_permute(sines, pair) * vec_permute(own, partner);
        vec_store_some(
            y + 2 * i,
            vec_fma(vec_permute(cosines, pair), own, (vec)((vec_bits)crossed ^ real_signs)),
            2 * left);
    }
}

static void rotate(const rotary_heads *token) {
    int64_t turned = 2 * token->pairs;
    for (int64_t head = 0; head < token->heads; head++) {
        const float *x = token->x + head * token->x_stride;
        float *y = token->y + head * token->y_stride;
        if (token->interleaved)
            rotate_interleaved(token, x, y);
        else
            rotate_halves(token, x, y);
        if (turned < token->size)
            memcpy(y + turned, x + turned, (size_t)(token->size - turned) * sizeof *y);
    }
}

static void rotate_half(const rotate_half_heads *token) {
    const int64_t pairs = token->pairs;
    for (int64_t head = 0; head < token->heads; head++) {
        const float *in[ROTATE_HALF_OPERANDS];
        for (int i = 0; i < ROTATE_HALF_OPERANDS; i++)
            in[i] = token->operands[i] + head * token->strides[i];
        float *y = token->y + head * token->y_stride;
        for (int half = 0; half < 2; half++) {
            const float *partners = in[half ? ROTATE_HALF_FIRST : ROTATE_HALF_SECOND];
            for (int64_t i = 0, at = half * pairs; i < pairs; i += VEC_LANES, at += VEC_LANES) {
                int64_t lanes = pairs - i;
                vec straight = vec_load_some(in[ROTATE_HALF_X] + at, lanes) *
                               vec_load_some(in[ROTATE_HALF_COSINES] + at, lanes);
                vec crossed = vec_load_some(partners + i, lanes) *
                              vec_load_some(in[ROTATE_HALF_SINES] + at, lanes);
                vec_store_some(y + at, half ? straight + crossed : straight - crossed, lanes);
            }
        }
    }
}

DEFINE_KERNELS(rotary) = {.rotate = rotate, .rotate_half = rotate_half};
