/* Permutation and partial loads and stores, for instruction sets with four lanes and no masks. */
#ifndef CPU_SIMD_FOUR_LANES_H
#define CPU_SIMD_FOUR_LANES_H

#define vec_permute(v, indices)                                                                    \
    ((vec){(v)[(indices)[0]], (v)[(indices)[1]], (v)[(indices)[2]], (v)[(indices)[3]]})

static inline vec vec_load_first(const float *x, int64_t count) {
    return (vec){count > 0 ? x[0] : 0, count > 1 ? x[1] : 0, count > 2 ? x[2] : 0,
                 count > 3 ? x[3] : 0};
}

static inline void vec_store_first(float *y, vec v, int64_t count) {
    for (int i = 0; i < count; i++)
        y[i] = v[i];
}

#endif
