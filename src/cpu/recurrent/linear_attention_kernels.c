/* The state's columns do not affect one another, so a strip of them takes every pass in turn while
 * it is in the nearest cache. */
#include "cpu/recurrent/linear_attention_kernels.h"

#include "cpu/simd/vector.h"

#define VECTORS 4

/* The sum of a strip's rows, each times its weight, and with `decays` times its factor too. */
ALWAYS_INLINE void read_strip(const linear_token *token, const float *strip, const float *weights,
                              bool decays, int vectors, int64_t lanes, vec *sums) {
    UNROLL
    for (int v = 0; v < vectors; v++)
        sums[v] = vec_zero();
    for (int64_t row = 0; row < token->rows; row++, strip += token->columns) {
        vec weight = vec_broadcast(decays ? weights[row] * token->decays[row * token->decay_step]
                                          : weights[row]);
        UNROLL
        for (int64_t v = 0; v < vectors; v++)
            sums[v] = vec_fma(weight, vec_load_some(strip + v * VEC_LANES, lanes), sums[v]);
    }
}

ALWAYS_INLINE void advance_strip(linear_token token, int64_t column, int vectors, int64_t lanes) {
    vec updates[VECTORS], sums[VECTORS] = {0};
    if (token.rate)
        read_strip(&token, token.before + column, token.key, true, vectors, lanes, sums);
    UNROLL
    for (int64_t v = 0; v < vectors; v++) {
        updates[v] = vec_load_some(token.value + column + v * VEC_LANES, lanes);
        if (token.rate)
            updates[v] = *token.rate * (updates[v] - sums[v]);
    }
    for (int64_t row = 0, at = column; row < token.rows; row++, at += token.columns) {
        vec decay = vec_broadcast(token.decays[row * token.decay_step]);
        vec key = vec_broadcast(token.key[row]);
        UNROLL
        for (int64_t v = 0; v < vectors; v++) {
            vec kept = decay * vec_load_some(token.before + at + v * VEC_LANES, lanes);
            vec_store_some(token.after + at + v * VEC_LANES, vec_fma(key, updates[v], kept), lanes);
        }
    }
    for (int64_t reader = 0; reader < token.readers; reader++) {
        float *y = token.y + reader * token.columns + column;
        read_strip(&token, token.after + column, token.queries + reader * token.rows, false,
                   vectors, lanes, sums);
        UNROLL
        for (int64_t v = 0; v < vectors; v++)
            vec_store_some(y + v * VEC_LANES, sums[v] * token.scale, lanes);
    }
}

static void advance(const linear_token *token) {
    int64_t column = 0, strip = (int64_t)VECTORS * VEC_LANES;
    for (; column + strip <= token->columns; column += strip)
        advance_strip(*token, column, VECTORS, VEC_LANES);
    for (; column < token->columns; column += VEC_LANES)
        advance_strip(*token, column, 1, token->columns - column);
}

DEFINE_KERNELS(linear_attention) = {.advance = advance};
