/* MatMulInteger and ConvInteger, with what follows them. The optimiser brings the other quantised
 * layers to these two. A constant B is packed once, and any other in each run. */
#include "gpu/steps/quantized/quantized.h"

#include "gpu/tactics/tiles.h"
#include "plan/device/constants.h"

typedef struct integer_parameters {
    const tensor *packed; /* NULL when B is not packed ahead */
    pack_arguments packing;
    bool has_zero_points;
    integer_epilogue_nodes epilogue;
} integer_parameters;

sard_status gpu_check_packed_sizes(binder *b, const node *n) {
    const tensor *x = binder_peek(b, n->inputs[0]), *y = binder_peek(b, n->outputs[0]);
    if (tensor_count(x) <= GPU_MAX_ELEMENTS && tensor_count(y) <= GPU_MAX_ELEMENTS)
        return SARD_OK;
    sard_error *error = binder_call(b, n).error;
    return op_blame(n,
                    fail(error, SARD_UNSUPPORTED,
                         "the GPU kernels cannot address a tensor of shape %s; use a smaller "
                         "batch, or the CPU provider",
                         SHAPE_OF(tensor_count(x) > tensor_count(y) ? x : y)),
                    error);
}

static const tensor *pack_in_each_run(binder *b, const node *n, const pack_arguments *packing) {
    gpu_task work = {.kernel = KERNEL_pack_integers, .groups = groups_for(packing->packed.columns)};
    work.tensors[1] = binder_read_dense(b, n->inputs[1]);
    work.tensors[2] = binder_read_dense(b, node_input(n, 3));
    work.tensors[0] = binder_scratch(b, SARD_INT8, gpu_integer_weights_size(&packing->packed));
    gpu_emit(b, &work, packing, sizeof *packing);
    return work.tensors[0];
}

static void measure_matrices(binder *b, const node *n, const tensor *a, integer_arguments *result) {
    tensor weights = *binder_peek(b, n->inputs[1]);
    int last = weights.rank - 1;
    weights.strides[last - 1] = 1;
    weights.strides[last] = result->weights.column_stride;
    for (int axis = last - 2; axis >= 0; axis--)
        weights.strides[axis] = tensor_span(&weights, axis + 1, last - 1) * weights.shape[last] *
                                result->weights.column_stride;
    gpu_measure_matmul(n, a, &weights, &result->product);
}

static bool is_depthwise(const integer_arguments *arguments) {
    return arguments->weights.depth_stride > 1;
}

static sard_status measure_convolution(binder *b, const node *n, integer_arguments *result) {
    op_call call = binder_call(b, n);
    matmul_arguments *product = &result->product;
    gpu_matmul measured;
    if (tensor_count(call.inputs[0]) == 0) { /* only padding is summed */
        *product = (matmul_arguments){
            .rows = (int)(tensor_count(call.outputs[0]) / result->weights.columns),
            .columns = result->weights.columns,
            .batches.count = 1};
        result->weights.depth_stride = 1;
    } else if (gpu_measure_convolution(call, &measured)) {
        *product = measured.arguments;
        result->is_convolution = measured.is_convolution;
    } else {
        return op_blame(n,
                        fail(call.error, SARD_UNSUPPORTED,
                             "its window is too large for the GPU kernels; use the CPU provider"),
                        call.error);
    }
    if (is_depthwise(result)) {
        product->columns = result->weights.columns;
        product->batches = (gpu_space){.count = 1};
    }
    product->b_column_stride = result->weights.column_stride;
    product->b_batch_strides[0] = product->columns * product->b_column_stride;
    return SARD_OK;
}

static void emit_depthwise(binder *b, gpu_task *work, const integer_arguments *arguments) {
    const gpu_window *w = &arguments->product.window;
    work->kernel = KERNEL_integer_depthwise;
    work->groups =
        groups_for(arguments->product.rows / w->width.output *
                   divide_up(w->width.output, DEPTHWISE_COLUMNS) * divide_up(w->channels, 4));
    gpu_emit(b, work, arguments, sizeof *arguments);
}

static void emit_tiles(binder *b, const gpu_device *gpu, gpu_task *work,
                       integer_arguments *arguments) {
    matmul_arguments *product = &arguments->product;
    work->kernel = KERNEL_integer_gemm;
    work->groups = tiles_choose_small(gpu, product);
    if (product->parts == 1) {
        gpu_emit(b, work, arguments, sizeof *arguments);
        return;
    }
    gpu_task summing = *work;
    integer_arguments bare = *arguments;
    bare.gives_sums = true;
    bare.bias = bare.scale = (gpu_column_operand){.operand = -1};
    summing.tensors[0] =
        binder_scratch(b, SARD_INT32, product->parts * tensor_count(work->tensors[0]));
    gpu_emit(b, &summing, &bare, sizeof bare);

    parts_arguments matrix = matmul_as_matrix(product, arguments->is_convolution);
    product->rows = matrix.rows;
    product->columns = matrix.columns;
    arguments->is_convolution = false;
    work->kernel = KERNEL_add_integer_parts;
    work->groups = groups_for(matrix.rows * divide_up(matrix.columns, 4));
    work->tensors[1] = summing.tensors[0];
    work->flops = 0;
    gpu_emit(b, work, arguments, sizeof *arguments);
}

static void bind_zero_point(binder *b, const value *zero_point, integer_arguments *arguments,
                            gpu_task *work) {
    arguments->a_zero_operand = -1;
    if (zero_point && zero_point->is_constant && zero_point->facts.data)
        arguments->a_zero = (int)element_int64(zero_point->facts.type, zero_point->facts.data, 0);
    else if (zero_point)
        arguments->a_zero_operand = gpu_add_operand(work, binder_read(b, zero_point));
}

static sard_status bind_product(binder *b, const step *s, const tensor *packed,
                                const integer_weights *weights) {
    const node *n = s->nodes[0];
    const integer_parameters *parameters = s->parameters;
    integer_arguments arguments = {.weights = *weights,
                                   .has_zero_points = parameters->has_zero_points};
    gpu_task work = {.tensors = {NULL, packed, packed}};
    tensor sums = *binder_peek(b, n->outputs[0]);
    bool convolves = n->op == &op_conv_integer;
    if (convolves) {
        TRY(measure_convolution(b, n, &arguments));
        if (arguments.product.depth > 0)
            work.tensors[1] = read_channels_last(b, n->inputs[0]);
        strides_channels_last(binder_peek(b, n->outputs[0]), sums.strides);
    } else {
        work.tensors[1] = binder_read_dense(b, n->inputs[0]);
        measure_matrices(b, n, work.tensors[1], &arguments);
        tensor_set_dense_strides(&sums);
    }
    arguments.product.a_type = gpu_type_of(binder_peek(b, n->inputs[0]));
    arguments.product.b_type = GPU_INT8;
    bind_zero_point(b, node_input(n, 2), &arguments, &work);
    int fused_nodes = gpu_bind_integer_epilogue(b, s, &parameters->epilogue, sums.strides,
                                                convolves ? 1 : sums.rank - 1, &arguments, &work);
    work.flops = 2 * (double)tensor_count(&sums) * arguments.product.depth;
    if (is_depthwise(&arguments))
        emit_depthwise(b, &work, &arguments);
    else if (arguments.product.depth == 0 || !gpu_emit_integer_mma(b, s, &work, &arguments))
        emit_tiles(b, gpu_of(s->provider), &work, &arguments);
    return binder_bind_unfused(b, s, fused_nodes);
}

static sard_status bind_unpacked(binder *b, const step *s) {
    const node *n = s->nodes[0];
    const tensor *zero_point = binder_peek(b, node_input(n, 2));
    pack_arguments packing;
    if ((zero_point && tensor_count(zero_point) != 1) ||
        !gpu_measure_integer_weights(n, binder_peek(b, n->inputs[1]),
                                     binder_peek(b, node_input(n, 3)), &packing)) {
        decline_fusion(s->kind->name, n, "no kernel takes weights or zero points of this form");
        TRY(binder_bind_plain(b, n));
        return binder_bind_unfused(b, s, 1);
    }
    return bind_product(b, s, pack_in_each_run(b, n, &packing), &packing.packed);
}

static sard_status integer_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    const integer_parameters *parameters = s->parameters;
    if (!parameters->packed)
        return gpu_bind(b, s);
    if (tensor_count(binder_peek(b, n->outputs[0])) == 0) {
        binder_write(b, n->outputs[0], NULL);
        return binder_bind_unfused(b, s, 1);
    }
    TRY(gpu_check_packed_sizes(b, n));
    return bind_product(b, s, binder_read_packed(b, parameters->packed),
                        &parameters->packing.packed);
}

/* The batches of a product with several matrices must have few enough axes. */
static bool can_pack_ahead(const node *n, pack_arguments *packing) {
    const value *a = n->inputs[0], *weights = n->inputs[1];
    const value *a_zero_point = node_input(n, 2), *zero_points = node_input(n, 3);
    return weights->is_constant && (!zero_points || zero_points->is_constant) &&
           (!a_zero_point || facts_count(&a_zero_point->facts) == 1) &&
           (n->op == &op_conv_integer || weights->facts.rank == 2 ||
            (a->facts.rank >= 0 && a->facts.rank <= SPACE_RANK)) &&
           gpu_measure_integer_weights(n, &weights->facts, zero_points ? &zero_points->facts : NULL,
                                       packing);
}

static sard_status integer_claim(preparer *p, node *n) {
    if (!gpu_knows(&gpu_integer_matmul, n->op))
        return SARD_OK;
    step *s = preparer_add_step(p, &gpu_integer_matmul.base, n, sizeof(integer_parameters));
    if (!s)
        return fail_memory(p->error);
    integer_parameters *parameters = s->parameters;
    parameters->has_zero_points = node_input(n, 3) || n->inputs[1]->facts.type != SARD_INT8;
    if (can_pack_ahead(n, &parameters->packing))
        TRY(gpu_place_integer_weights(p, n, &parameters->packing, &parameters->packed,
                                      &parameters->has_zero_points));
    return gpu_claim_integer_epilogue(p, s, &parameters->epilogue);
}

const gpu_step_kind gpu_integer_matmul = {
    .base = {.name = "integer_mat_mul", .claim = integer_claim, .bind = integer_bind},
    .bind = bind_unpacked,
    .ops = {&op_mat_mul_integer, &op_conv_integer}};
