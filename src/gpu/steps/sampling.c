/* GridSample, RoiAlign and AffineGrid. */
#include "base/walk.h"
#include "gpu/steps/image.h"
#include "ops/image/affine_grid.h"
#include "ops/image/grid_sample.h"
#include "plan/device/constants.h"

/* One thread takes all the samples of a bin, and a kernel cannot be interrupted. */
#define MOST_SAMPLING_RATIO 256

/* Reads the image with its own strides, and writes the result channels-last if the image is so. */
static gpu_sampling start_sampling(binder *b, const node *n, gpu_task *work) {
    const tensor *x = binder_read(b, n->inputs[0]), *y = binder_peek(b, n->outputs[0]);
    gpu_sampling image = {.count = (int)(tensor_count(y) / y->shape[1] * divide_up(y->shape[1], 4)),
                          .type = gpu_type_of(x),
                          .channels = (int)x->shape[1],
                          .points = (int)tensor_span(y, 2, y->rank),
                          .is_channels_last = x->strides[1] == 1,
                          .sample_stride = (int)x->strides[0],
                          .channel_stride = (int)x->strides[1],
                          .rank = x->rank - 2};
    for (int axis = 0; axis < image.rank; axis++) {
        image.sizes[axis] = (int)x->shape[2 + axis];
        image.strides[axis] = (int)x->strides[2 + axis];
    }
    int64_t strides[MAX_RANK];
    strides_channels_last(y, strides);
    work->tensors[0] = binder_write(b, n->outputs[0], image.is_channels_last ? strides : NULL);
    work->tensors[1] = x;
    work->groups = groups_for(image.count);
    return image;
}

static sard_status grid_sample_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    const tensor *x = binder_peek(b, n->inputs[0]);
    if (tensor_count(x) == 0 || x->rank - 2 > MAX_SAMPLED_AXES)
        return gpu_bind_elsewhere(b, s, "its input is empty, or has too many axes");
    const tensor *grid = binder_read(b, n->inputs[1]);
    gpu_task work = {.kernel = KERNEL_grid_sample, .tensors = {[2] = grid}};
    static const int tap_bits[] = {[SAMPLE_NEAREST] = 0, [SAMPLE_LINEAR] = 1, [SAMPLE_CUBIC] = 2};
    grid_sample_arguments arguments = {.image = start_sampling(b, n, &work),
                                       .coordinate_stride = (int)grid->strides[grid->rank - 1],
                                       .grid_type = gpu_type_of(grid),
                                       .tap_bits = tap_bits[node_int(n, "mode")],
                                       .padding = (int)node_int(n, "padding_mode"),
                                       .aligns_corners = node_int(n, "align_corners") != 0};
    tensor points = *grid;
    points.rank--;
    gpu_measure_in_order(1, (const tensor *[]){&points}, &arguments.points,
                         &arguments.point_strides);
    gpu_emit(b, &work, &arguments, sizeof arguments);
    return SARD_OK;
}

static bool grid_sample_accepts(const node *n) {
    return n->op == &op_grid_sample && holds_type(n->inputs[0], GPU_FLOATS) &&
           holds_type(n->inputs[1], GPU_FLOATS);
}

const gpu_step_kind gpu_grid_sample = {
    .base = {.name = "grid_sample", .accepts = grid_sample_accepts, .bind = gpu_bind},
    .bind = grid_sample_bind,
    .ops = {&op_grid_sample}};

static sard_status roi_align_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    const tensor *x = binder_peek(b, n->inputs[0]), *y = binder_peek(b, n->outputs[0]);
    if (tensor_count(x) == 0)
        return gpu_bind_elsewhere(b, s, "its input is empty");
    const tensor *regions = binder_read(b, n->inputs[1]), *indices = binder_read(b, n->inputs[2]);
    gpu_task work = {.kernel = KERNEL_roi_align,
                     .tensors = {[2] = regions, [3] = indices, [4] = binder_index_check(b, n)}};
    /* Both `mode` and `coordinate_transformation_mode` have two choices. */
    roi_align_arguments arguments = {.image = start_sampling(b, n, &work),
                                     .batch = (int)x->shape[0],
                                     .bins_down = (int)y->shape[2],
                                     .bins_across = (int)y->shape[3],
                                     .region_stride = (int)regions->strides[0],
                                     .coordinate_stride = (int)regions->strides[1],
                                     .index_stride = (int)indices->strides[0],
                                     .sampling_ratio = (int)node_int(n, "sampling_ratio"),
                                     .takes_max = node_int(n, "mode") != 0,
                                     .is_half_pixel =
                                         node_int(n, "coordinate_transformation_mode") == 0,
                                     .scale = node_float(n, "spatial_scale")};
    gpu_emit(b, &work, &arguments, sizeof arguments);
    return SARD_OK;
}

static bool roi_align_accepts(const node *n) {
    return n->op == &op_roi_align && holds_type(n->inputs[0], GPU_FLOATS) &&
           node_int(n, "sampling_ratio") <= MOST_SAMPLING_RATIO;
}

const gpu_step_kind gpu_roi_align = {
    .base = {.name = "roi_align", .accepts = roi_align_accepts, .bind = gpu_bind},
    .bind = roi_align_bind,
    .ops = {&op_roi_align}};

/* Multiplies a float32 table of the points, each followed by a 1, by every sample's transform. */
static sard_status affine_grid_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    const tensor *y = binder_peek(b, n->outputs[0]);
    int rank = y->rank - 2;
    int64_t points = tensor_span(y, 1, 1 + rank), position[MAX_RANK] = {0};
    if (points * (rank + 1) > GPU_MAX_ELEMENTS)
        return gpu_bind_elsewhere(b, s, "its grid is too large");
    float *table = binder_allocate(b, (size_t)(points * (rank + 1)), sizeof *table), *entry = table;
    if (!table)
        return SARD_OK;
    op_call call = binder_call(b, n);
    do {
        for (int axis = rank - 1; axis >= 0; axis--)
            *entry++ = (float)affine_grid_coordinate(&call, position[axis], y->shape[1 + axis]);
        *entry++ = 1;
    } while (index_next(rank, y->shape + 1, position));
    const tensor *theta = binder_read(b, n->inputs[0]);
    int samples = (int)y->shape[0];
    matmul_arguments problem = {.rows = (int)points,
                                .columns = rank,
                                .depth = rank + 1,
                                .a_row_stride = rank + 1,
                                .a_depth_stride = 1,
                                .b_column_stride = (int)theta->strides[1],
                                .b_depth_stride = (int)theta->strides[2],
                                .batches = {.rank = 1, .count = samples, .shape = {samples}},
                                .b_batch_strides = {(int)theta->strides[0]}};
    gpu_task work = {.tensors = {NULL, binder_upload_floats(b, table, points * (rank + 1)), theta}};
    work.tensors[0] = binder_write(b, n->outputs[0], NULL);
    gpu_emit_tiled(b, s, &work, &problem, false);
    return SARD_OK;
}

static bool affine_grid_accepts(const node *n) {
    return n->op == &op_affine_grid && holds_type(n->inputs[0], GPU_FLOATS);
}

const gpu_step_kind gpu_affine_grid = {
    .base = {.name = "affine_grid", .accepts = affine_grid_accepts, .bind = gpu_bind},
    .bind = affine_grid_bind,
    .ops = {&op_affine_grid}};
