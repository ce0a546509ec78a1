/* Attention's two matmuls for a few queries, as in decoding. They read the keys and values where
 * they lie, in their own type, and memory bounds them. Each sum is one chain of multiply-adds in
 * ascending order, as in gemm_kernels.h, so a query gives the same bits alone as among many. */
#ifndef CPU_ATTENTION_FEW_QUERIES_KERNELS_H
#define CPU_ATTENTION_FEW_QUERIES_KERNELS_H

#include "cpu/attention/cache_kernels.h"

typedef struct few_queries {
    int64_t rows, count;      /* of queries, and of keys */
    cached_rows keys, values; /* float32, float16 or bfloat16 */
    int64_t later_keys;       /* how many of the keys that follow these will be wanted next */
    float *scores;
    int64_t score_stride; /* leaves room for whole vectors */
} few_queries;

struct few_queries_kernels {
    /* Multiplies the queries by the keys, and meanwhile prefetches the values for `mix`. */
    void (*score)(const few_queries *block, const float *queries, int64_t stride);
    /* Sums the values, with the scores as weights, and meanwhile prefetches the later keys. */
    void (*mix)(const few_queries *block, float *output, int64_t stride);
};

DECLARE_KERNELS(few_queries);

#endif
