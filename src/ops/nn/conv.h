/* Convolution as a matmul, for the operators that differ only in how they read patches. */
#ifndef OPS_NN_CONV_H
#define OPS_NN_CONV_H

#include "ops/linear/multiply.h"
#include "ops/nn/window.h"

/* The context of the matmul. Its batches are each sample's groups; a patch matrix has a row for
 * each of the group's channels and kernel positions, and a column for each output position. */
typedef struct convolution {
    window w;
    int64_t groups, group_channels;
    int64_t plane_size, kernel_size; /* in elements, for one input channel */
    const tensor *bias;
} convolution;

/* The kernel of an OP_IN_FLOAT64 operator whose first inputs are X and W. `bias` may be NULL. */
sard_status convolve(const op_call *call, const tensor *bias,
                     void (*load_patches)(const tiled_matmul *job, tile *patches));

/* Splits a row-major output position, or kernel position, into one for each axis. */
static inline void window_split(const window *w, bool of_kernel, int64_t flat, int64_t *position) {
    for (int i = w->rank - 1; i >= 0; i--) {
        int64_t size = of_kernel ? w->axes[i].kernel : w->axes[i].output;
        position[i] = flat % size;
        flat /= size;
    }
}

#endif
