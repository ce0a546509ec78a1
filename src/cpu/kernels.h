/* A file NAME_kernels.c is compiled once for each variant that variants.cmake lists for it, and
 * defines one struct of tile sizes and functions.
 *
 * Its header declares `struct NAME_kernels` and then DECLARE_KERNELS(NAME). The file ends with
 * `DEFINE_KERNELS(NAME) = {...}`, and a step calls KERNELS(NAME, provider) to get the best variant.
 * Kernels take plain pointers, and include nothing of the planner. */
#ifndef CPU_KERNELS_H
#define CPU_KERNELS_H

#include "base/checked.h"
#include "base/tensor.h"

/* A row of a table of variants. The best comes first, and the last needs no feature. */
typedef struct kernel_variant {
    unsigned features; /* machine_feature bits */
    const void *kernels;
} kernel_variant;

#define DECLARE_KERNELS(name) extern const kernel_variant name##_variants[]

#define VARIANT_SYMBOL(name, variant) name##_kernels_##variant
#define EXPANDED_SYMBOL(name, variant) VARIANT_SYMBOL(name, variant)
#define DEFINE_KERNELS(name) const struct name##_kernels EXPANDED_SYMBOL(name, VARIANT)

#endif
