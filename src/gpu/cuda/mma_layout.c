#include "gpu/cuda/mma_layout.h"

#include "base/checked.h"

#include <stdlib.h>

static int bits_for(int64_t count) {
    int bits = 0;
    while ((int64_t)1 << bits < count)
        bits++;
    return bits;
}

static mma_divisor divisor_of(int number) {
    unsigned shift = 31 + (unsigned)bits_for(number);
    return (mma_divisor){(unsigned)divide_up((int64_t)1 << shift, number), shift};
}

static mma_place scaled(mma_place place, int factor) {
    return (mma_place){place.offset * (unsigned)factor, place.position * (unsigned)factor};
}

static mma_place minus(mma_place x, mma_place y) {
    return (mma_place){x.offset - y.offset, x.position - y.position};
}

/* The axes are listed from the innermost. Each quotient takes back what the one before it counted
 * past the end of its axis. */
static mma_axes nest(const int sizes[3], const mma_place strides[4]) {
    mma_axes axes = {.steps = {strides[0]}};
    for (int i = 0; i < 3; i++) {
        axes.divisors[i] = divisor_of(sizes[i]);
        axes.steps[i + 1] = minus(strides[i + 1], scaled(strides[i], sizes[i]));
    }
    return axes;
}

/* The bits that an axis takes in a position; none if the window never leaves the image. */
static int field_bits(const gpu_window_axis *axis) {
    int64_t span =
        (int64_t)(axis->output - 1) * axis->stride + (int64_t)(axis->taps - 1) * axis->dilation + 1;
    if (axis->pad <= 0 && span - axis->pad <= axis->input)
        return 0;
    return 1 + bits_for(max_i64(span, axis->input) + llabs(axis->pad));
}

/* Returns false if the coordinates of the padded axes do not fit in a position. */
static bool describe_image(mma_arguments *p) {
    matmul_arguments *m = &p->matmul;
    const gpu_window_axis *axes[] = {&m->window.width, &m->window.height, &m->window.depth};
    int channels = m->window.channels / m->batches.count, used_bits = 1;
    mma_place row_strides[4], depth_strides[4] = {{.offset = 1}};
    unsigned pitch = (unsigned)m->window.channels;
    for (int i = 0; i < 3; i++) {
        int bits = field_bits(axes[i]);
        if (used_bits + bits > 32)
            return false;
        mma_place pixel = {pitch, bits ? 1U << used_bits : 0};
        used_bits += bits;
        unsigned top_bit = bits ? 1U << (used_bits - 1) : 0;
        p->top_bits |= top_bit;
        p->image_size += pixel.position * (unsigned)axes[i]->input;
        p->origin = minus(p->origin, scaled(pixel, axes[i]->pad));
        p->origin.position += top_bit;
        row_strides[i] = scaled(pixel, axes[i]->stride);
        depth_strides[i + 1] = scaled(pixel, axes[i]->dilation);
        pitch *= (unsigned)axes[i]->input;
    }
    row_strides[3] = (mma_place){.offset = pitch};
    p->row_axes = nest((int[]){axes[0]->output, axes[1]->output, axes[2]->output}, row_strides);
    p->depth_axes = nest((int[]){channels, axes[0]->taps, axes[1]->taps}, depth_strides);
    m->a_batch_strides[0] = channels;
    return true;
}

static bool batches_are_aligned(const gpu_space *batches, const int *strides, int elements) {
    for (int axis = 0; axis < batches->rank; axis++)
        if (batches->shape[axis] > 1 && strides[axis] % elements != 0)
            return false;
    return true;
}

/* A vector of a factor is as many elements as 16 bytes of B hold. One of the result is eight. */
static void find_vectors(mma_arguments *p, bool is_convolution) {
    const matmul_arguments *m = &p->matmul;
    int n = 16 / mma_type_size(m->b_type);
    p->a_in_vectors =
        batches_are_aligned(&m->batches, m->a_batch_strides, n) &&
        (is_convolution ? m->window.channels / m->batches.count % n == 0
                        : m->a_depth_stride == 1 && m->depth % n == 0 && m->a_row_stride % n == 0);
    p->b_in_vectors = batches_are_aligned(&m->batches, m->b_batch_strides, n) &&
                      (p->b_by_rows ? m->columns % n == 0 && m->b_depth_stride % n == 0
                                    : m->depth % n == 0 && m->b_column_stride % n == 0);
    p->y_in_vectors = m->columns % 8 == 0;
    for (int i = 0; p->y_in_vectors && i < m->epilogue.count; i++) {
        const gpu_epilogue_op *op = &m->epilogue.ops[i];
        if (op->operand >= 0 && op->column_stride == 1 && op->row_stride % 8 == 0)
            p->operands_in_vectors |= 1 << i;
    }
}

bool mma_describe(const gpu_matmul *work, mma_arguments *p) {
    const matmul_arguments *m = &work->arguments;
    *p = (mma_arguments){.matmul = *m,
                         .origin = {.position = 1},
                         .top_bits = 1,
                         .image_size = 1,
                         .b_by_rows = m->b_depth_stride != 1,
                         .y_row_stride = m->columns * (work->is_convolution ? m->batches.count : 1),
                         .batch_rows = work->is_convolution ? 0 : m->rows,
                         .batch_columns = work->is_convolution ? m->columns : 0};
    if (m->rows == 0 || m->columns == 0 || m->batches.count == 0 ||
        (p->b_by_rows && m->b_column_stride != 1))
        return false;
    if (!work->is_convolution) {
        p->row_axes.steps[0].offset = (unsigned)m->a_row_stride;
        p->depth_axes.steps[0].offset = (unsigned)m->a_depth_stride;
    } else if (!describe_image(p)) {
        return false;
    }
    find_vectors(p, work->is_convolution);
    return true;
}

void mma_set_tile(mma_arguments *p, int rows, int columns) {
    p->tiles_down = (int)divide_up(p->matmul.rows, rows);
    p->tiles_across = (int)divide_up(p->matmul.columns, columns);
    p->by_parts = divisor_of(p->matmul.parts);
    p->by_tiles = divisor_of(p->tiles_down * p->tiles_across);
    p->by_band = divisor_of(MMA_BAND * p->tiles_across);
}

static bool is_aligned(const void *address) {
    return (uintptr_t)address % 16 == 0;
}

void mma_check_alignment(mma_arguments *p, void *const pointers[MAX_POINTERS]) {
    p->y_in_vectors &= is_aligned(pointers[0]);
    p->a_in_vectors &= is_aligned(pointers[1]);
    p->b_in_vectors &= is_aligned(pointers[2]);
    for (int i = 0; i < p->matmul.epilogue.count; i++)
        if (!is_aligned(pointers[FIRST_OPERAND + p->matmul.epilogue.ops[i].operand]))
            p->operands_in_vectors &= ~(1 << i);
}
