/* An epilogue bound to a result that is a dense matrix: for a convolution, pixels by channels.
 *
 * Kernels add a bias and a residual and clamp while the sums are in registers, and the remaining
 * links then pass over the tile. The arithmetic is that of the unfused nodes, bit for bit. */
#ifndef CPU_ELEMENTWISE_EPILOGUE_H
#define CPU_ELEMENTWISE_EPILOGUE_H

#include "cpu/elementwise/elementwise_kernels.h"
#include "plan/bind.h"

typedef struct finish_link {
    epilogue_link link;
    const tensor *operand;
    int64_t stride, step; /* see tile_operand */
} finish_link;

typedef struct finish {
    const struct elementwise_kernels *kernels;
    const tensor *bias;     /* one for each column; may be NULL */
    const tensor *residual; /* lies as the result does; may be NULL */
    bool clamps;
    float low, high;
    int rest_count;
    finish_link rest[MAX_EPILOGUE];
} finish;

/* Binds the step's result with these strides, or row-major for NULL, and with as much of the
 * epilogue as the shapes allow. The columns are `column_axis`, which lies innermost; -1 means one
 * column. `bias` is the operator's own, dense, or NULL. Links of the step's first node must fit:
 * see finish_fits.
 *
 * Returns the tensor to write. The step's bind ends with `binder_bind_unfused(b, s, *fused_nodes)`.
 */
const tensor *finish_bind(binder *b, const step *s, const epilogue *chain, const tensor *bias,
                          const int64_t *strides, int column_axis, finish *result,
                          int *fused_nodes);

/* The two halves of finish_bind, for a result that is not written whole. `layout` has its shape and
 * the strides that it would have. */
int finish_fitting_links(binder *b, const step *s, const epilogue *chain, int column_axis);
finish finish_links(binder *b, const step *s, const epilogue *chain, int count, const tensor *bias,
                    const tensor *layout, int column_axis);

/* Whether an operand of this shape is a scalar, a row, a column or the whole of the result. */
bool finish_fits(const tensor *operand, const tensor *result, int column_axis);

/* Applies all of the finish to sums that are in memory. They lie as the whole result does. */
void finish_whole(const finish *f, float *tile, int64_t stride, int64_t row, int64_t column,
                  int64_t rows, int64_t columns);

/* Applies the links that are not done in registers to the tile that starts at (row, column). */
static inline void finish_rest(const finish *f, float *tile, int64_t stride, int64_t row,
                               int64_t column, int64_t rows, int64_t columns) {
    for (const finish_link *item = f->rest; item < f->rest + f->rest_count; item++) {
        tile_operand operand = {NULL, item->stride, item->step};
        if (item->operand)
            operand.data = (float *)item->operand->data + row * item->stride + column * item->step;
        f->kernels->apply(&item->link, (tile_operand){tile, stride, 1}, operand, tile, stride, rows,
                          columns);
    }
}

#endif
