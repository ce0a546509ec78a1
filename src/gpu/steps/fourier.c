/* DFT and STFT, as one launch for each factor of the length. */
#include "gpu/steps/rows.h"
#include "ops/signal/dft.h"
#include "plan/device/constants.h"

#include <math.h>

/* One thread sums as many terms as the radix, and a kernel cannot be interrupted. */
enum {
    USUAL_RADIX = 20,
    MOST_RADIX = 2048
};

/* The largest factor up to USUAL_RADIX, or else the least. It is 0 if that is above MOST_RADIX. */
static int radix_for(int64_t length) {
    for (int radix = USUAL_RADIX; radix > 1; radix--)
        if (length % radix == 0)
            return radix;
    for (int radix = USUAL_RADIX + 1; radix <= MOST_RADIX; radix++)
        if (length % radix == 0)
            return radix;
    return length == 1;
}

static bool has_small_factors(int64_t length) {
    while (length > 1 && radix_for(length) > 0)
        length /= radix_for(length);
    return length == 1;
}

/* The half turn is exact, so that a real signal's middle bin is real. */
static const tensor *upload_roots(binder *b, int64_t length, bool is_inverse) {
    float *table = binder_allocate(b, 4 * (size_t)length, sizeof *table);
    if (!table)
        return NULL;
    for (int64_t i = 0; i < length; i++) {
        double angle = (is_inverse ? 2 : -2) * acos(-1) * (double)i / (double)length;
        double parts[] = {cos(angle), 2 * i == length ? 0 : sin(angle)};
        for (int part = 0; part < 2; part++) {
            table[4 * i + part] = (float)parts[part];
            table[4 * i + 2 + part] = (float)(parts[part] - (float)parts[part]);
        }
    }
    return binder_upload_floats(b, table, 4 * length);
}

static void emit_passes(binder *b, gpu_task *work, fourier_arguments *pass) {
    const tensor *y = work->tensors[0], *between[2] = {0};
    int bins = pass->bins, turn = 0;
    pass->done = 1;
    do {
        pass->radix = radix_for(pass->length / pass->done);
        bool is_last = pass->done * pass->radix == pass->length;
        pass->bins = is_last ? bins : pass->length;
        pass->count = pass->lines.count * pass->bins;
        if (!is_last && !between[turn])
            between[turn] = binder_scratch(b, SARD_FLOAT32, 4 * (int64_t)pass->count);
        work->tensors[0] = is_last ? y : between[turn];
        work->groups = groups_for(pass->count);
        work->flops = 8 * (double)pass->count * pass->radix;
        gpu_emit(b, work, pass, sizeof *pass);
        work->tensors[1] = work->tensors[0];
        pass->done *= pass->radix;
        turn ^= 1;
    } while (pass->done < pass->length);
}

/* Views an STFT's signal as a DFT's input: [sample, frame, position, part]. */
static tensor in_frames(const tensor *x, int64_t frames, int64_t step, int64_t length) {
    return (tensor){.rank = 4,
                    .shape = {x->shape[0], frames, length, x->rank == 3 ? x->shape[2] : 1},
                    .strides = {x->strides[0], frames > 1 ? step * x->strides[1] : 0, x->strides[1],
                                x->rank == 3 ? x->strides[2] : 0}};
}

static sard_status fourier_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    const tensor *y = binder_peek(b, n->outputs[0]);
    bool is_framed = n->op == &op_stft, is_inverse = node_int(n, "inverse") != 0;
    op_call call = binder_call(b, n);
    int axis = 2, last = y->rank - 1;
    dim frame_step = 0, length;
    TRY(is_framed ? stft_extent(&call, &frame_step, &length) : dft_extent(&call, &axis, &length));
    uint32_t mask = 1U << axis | 1U << last;
    tensor starts = gpu_only_axes(y, ~mask);
    if (tensor_count(call.inputs[0]) == 0 || !has_small_factors(length) ||
        4 * (double)tensor_count(&starts) * (double)length > GPU_MAX_ELEMENTS)
        return gpu_bind_elsewhere(b, s,
                                  "it is empty or too long, or its length has a large factor");

    gpu_task work = {.kernel = KERNEL_fourier, .tensors = {NULL, binder_read(b, n->inputs[0])}};
    work.tensors[2] = upload_roots(b, length, is_inverse);
    work.tensors[3] = is_framed ? binder_read_dense(b, node_input(n, 2)) : NULL;
    tensor x =
        is_framed ? in_frames(work.tensors[1], y->shape[1], frame_step, length) : *work.tensors[1];
    fourier_arguments arguments = {.length = (int)length,
                                   .bins = (int)y->shape[axis],
                                   .type = gpu_type_of(y),
                                   .has_window = work.tensors[3] != NULL,
                                   .is_mirrored = y->shape[last] == 1,
                                   .divisor = is_inverse ? (float)length : 1,
                                   .input_length = (int)x.shape[axis],
                                   .step = (int)x.strides[axis],
                                   .is_complex = x.shape[last] == 2,
                                   .part_stride = (int)x.strides[last]};
    starts = gpu_only_axes(&x, ~mask);
    gpu_measure_in_order(1, (const tensor *[]){&starts}, &arguments.lines, &arguments.line_strides);
    /* The result's lines are contiguous, and follow each other in row-major order. */
    tensor dense = *y;
    tensor_set_dense_strides(&dense);
    int64_t strides[MAX_RANK];
    gpu_strides_for_rows(&dense, mask, strides);
    work.tensors[0] = binder_write(b, n->outputs[0], strides);
    emit_passes(b, &work, &arguments);
    return SARD_OK;
}

static bool fourier_accepts(const node *n) {
    return gpu_knows(&gpu_fourier, n->op) && holds_type(n->inputs[0], GPU_FLOATS);
}

const gpu_step_kind gpu_fourier = {
    .base = {.name = "fourier", .accepts = fourier_accepts, .bind = gpu_bind},
    .bind = fourier_bind,
    .ops = {&op_dft, &op_stft}};
