/* What is done to the rows of a key-value cache on their way in and out. */
#ifndef CPU_ATTENTION_CACHE_KERNELS_H
#define CPU_ATTENTION_CACHE_KERNELS_H

#include "cpu/kernels.h"

/* A row for each key, whose `size` numbers lie side by side. A uint8 holds two: see read_cached. */
typedef struct cached_rows {
    sard_type type;
    const char *data;
    int64_t size, byte_stride;
    const float *scales; /* of a quantised type; the one for number i is at i * scale_step */
    int64_t scale_step;
} cached_rows;

struct cache_kernels {
    /* Converts `count` rows to dense float32. `to` has room for a vector more. */
    void (*widen)(const cached_rows *rows, int64_t count, float *to);
    /* RMS normalisation of one head. */
    void (*normalize)(const float *x, int64_t size, const float *weights, float epsilon, float *y);
    /* Rotary embedding of the first 2 * `pairs` elements. `y` is `x` or apart from it. */
    void (*rotate)(const float *x, const float *cosines, const float *sines, int64_t pairs,
                   bool is_interleaved, float *y);
};

DECLARE_KERNELS(cache);

#endif
