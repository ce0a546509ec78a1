/* Packs the B of an integer matmul. See integer_gemm_kernels.h. */
#ifndef CPU_QUANTIZED_INTEGER_PACK_H
#define CPU_QUANTIZED_INTEGER_PACK_H

#include "cpu/dispatch.h"
#include "cpu/quantized/integer_gemm_kernels.h"

/* `matrices` dense matrices of one size, one after another: a convolution's groups, or a matmul's
 * batches. Row `tap * depth + k` of column n is at tap + k * depth_stride + n * column_stride. */
typedef struct integer_source {
    const struct integer_gemm_kernels *kernels;
    const tensor *weights, *zero_points; /* the second may be NULL */
    int64_t matrices, taps, depth, columns;
    int64_t depth_stride, column_stride;
    bool is_depthwise; /* one matrix, with a column for each channel */
} integer_source;

/* For the B of a MatMulInteger, or with `groups` above 0 for the weights of a ConvInteger. The zero
 * points are one number, or one for each column or output channel. */
integer_source integer_source_of(const provider *cpu, const tensor *weights,
                                 const tensor *zero_points, int64_t groups);

/* The size of one packed matrix. */
int64_t integer_packed_bytes(const integer_source *source);

/* Packing is cut into this many parts, which are independent. `packed` holds all the matrices. */
int64_t integer_pack_parts(const integer_source *source);
void integer_pack(const integer_source *source, int64_t part, uint8_t *packed);

/* Whether any zero point is not 0, once the weights are signed. */
bool integer_has_zero_points(const integer_source *source);

#endif
