/* MatMulNBits, and a MatMul or Gemm whose B is a narrow constant behind a Cast or DequantizeLinear.
 * With few rows the weights widen in registers; with many, a panel at a time for the float GEMM. */
#include "cpu/matmul/gemm.h"
#include "cpu/quantized/weight_only_pack.h"
#include "cpu/steps.h"
#include "ops/quantized/mat_mul_nbits.h"

/* MatMulNBits' accuracy_level that lets A be rounded to 8 bits. */
#define ACCURACY_INT8 4

typedef struct narrow_parameters {
    narrow_layout layout;
    int32_t weights;
    int32_t product; /* its place among the step's nodes */
    int32_t rounds_input;
    epilogue chain; /* whose places count from the product */
} narrow_parameters;

typedef struct narrow_task {
    const provider *cpu;
    const narrow_layout *layout;
    const uint8_t *packed;
    const tensor *a, *y;
    const tensor *panels;              /* each worker widens into its own */
    const tensor *a_codes, *a_factors; /* when A is rounded */
    int64_t rows, piece_rows;
    int64_t groups; /* of panels, nearly equal; a block takes one */
    bool is_cold;   /* see gemm_block */
    finish finish;
} narrow_task;

static int64_t block_count(const narrow_layout *layout) {
    return divide_up(layout->depth, layout->block_size);
}

static void quantize_rows(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const narrow_task *task = arguments;
    int64_t depth = task->layout->depth;
    for (int64_t row = begin; row < end; row++)
        KERNELS(weight_only_int8, task->cpu)
            ->quantize_row(task->layout, (float *)task->a->data + row * depth,
                           (int8_t *)task->a_codes->data + row * depth,
                           (block_factors *)task->a_factors->data +
                               row * block_count(task->layout));
}

static void multiply_widened(const narrow_task *task, const narrow_block *block, int worker) {
    const struct gemm_kernels *kernels = KERNELS(gemm, task->cpu);
    const narrow_layout *layout = task->layout;
    float *panel = worker_memory(task->panels, worker);
    int64_t done = KERNELS(weight_only, task->cpu)->widen(block, kernels->panel, panel);
    int64_t row = block->row + done;
    if (done == block->rows)
        return;
    kernels->multiply(&(gemm_block){.rows = block->rows - done,
                                    .columns = block->columns,
                                    .taps = 1,
                                    .depth = layout->depth,
                                    .a = block->a + done * layout->depth,
                                    .a_stride = layout->depth,
                                    .b = panel,
                                    .c = block->c + row * layout->columns + block->column,
                                    .c_stride = layout->columns,
                                    .finish = block->finish,
                                    .row = row,
                                    .column = block->column,
                                    .next = block->panel + narrow_panel_bytes(layout),
                                    .next_bytes = narrow_panel_bytes(layout),
                                    .is_cold = task->is_cold});
}

static void multiply_panels(const void *arguments, int64_t begin, int64_t end, int worker) {
    const narrow_task *task = arguments;
    const narrow_layout *layout = task->layout;
    int64_t panels = divide_up(layout->columns, NARROW_PANEL);
    for (int64_t index = begin; index < end; index++) {
        int64_t row = index / task->groups * task->piece_rows, group = index % task->groups;
        int64_t first = group * panels / task->groups, last = (group + 1) * panels / task->groups;
        int64_t column = first * NARROW_PANEL;
        narrow_block block = {layout,
                              task->packed + first * narrow_panel_bytes(layout),
                              min_i64(task->piece_rows, task->rows - row),
                              min_i64(last * NARROW_PANEL, layout->columns) - column,
                              (float *)task->a->data + row * layout->depth,
                              .c = task->y->data,
                              .finish = &task->finish,
                              .row = row,
                              .column = column};
        if (task->a_codes) {
            block.a_codes = (int8_t *)task->a_codes->data + row * layout->depth;
            block.a_factors = (block_factors *)task->a_factors->data + row * block_count(layout);
            KERNELS(weight_only_int8, task->cpu)->multiply(&block);
        } else if (task->panels) {
            multiply_widened(task, &block, worker);
        } else {
            KERNELS(weight_only, task->cpu)->multiply(&block);
        }
    }
}

static sard_status run_narrow(const void *arguments, op_runtime *runtime, sard_error *error) {
    (void)error;
    const narrow_task *task = arguments;
    team *crew = runtime->crew;
    int64_t depth = task->layout->depth;
    if (task->a_codes)
        parallel_ranges(crew, task->rows, grain_for(task->rows, depth, crew->threads),
                        quantize_rows, task);
    int64_t count = divide_up(task->rows, task->piece_rows) * task->groups;
    int64_t cost = min_i64(task->rows, task->piece_rows) * depth *
                   divide_up(task->layout->columns, task->groups) / 4;
    /* Short ranges let the threads end together. */
    parallel_ranges(crew, count, grain_for(count, cost, crew->threads > 1 ? 4 * crew->threads : 1),
                    multiply_panels, task);
    return SARD_OK;
}

static sard_status narrow_bind(binder *b, const step *whole) {
    const narrow_parameters *parameters = whole->parameters;
    step from_product = *whole, *s = &from_product;
    s->nodes += parameters->product;
    s->node_count -= parameters->product;
    const narrow_layout *layout = &parameters->layout;
    const node *n = s->nodes[0];
    const tensor *product = binder_peek(b, n->outputs[0]);
    if (tensor_count(product) == 0) {
        binder_write(b, n->outputs[0], NULL);
        return binder_bind_unfused(b, s, 1);
    }
    narrow_task task = {s->provider, layout, binder_weights(b, parameters->weights),
                        binder_read_dense(b, n->inputs[0]),
                        .rows = tensor_count(product) / layout->columns};
    int fused_nodes;
    task.y = finish_bind(b, s, &parameters->chain, binder_read_dense(b, node_input(n, NBITS_BIAS)),
                         NULL, product->rank - 1, &task.finish, &fused_nodes);
    task.groups = divide_up(layout->columns, NARROW_PANEL);
    if (task.rows == 1)
        task.groups = min_i64(task.groups,
                              round_up(divide_up(task.groups, NARROW_STREAMS), binder_threads(b)));
    gemm_split split =
        gemm_split_work(s->provider, 1, task.rows, layout->columns, layout->depth, 1);
    task.piece_rows = split.piece_rows;
    task.is_cold = split.is_cold;
    const char *name = "gemm_narrow";
    if (parameters->rounds_input) {
        name = "gemm_nibbles";
        task.a_codes = binder_scratch(b, SARD_INT8, task.rows * layout->depth);
        task.a_factors = binder_scratch(b, SARD_FLOAT32, 2 * task.rows * block_count(layout));
    } else if (task.rows > KERNELS(weight_only, s->provider)->few_rows) {
        name = "gemm_widened";
        task.panels = binder_worker_space(b, (size_t)layout->depth * NARROW_PANEL * sizeof(float));
    }
    binder_emit(b, name, run_narrow, &task, sizeof task,
                2 * (double)tensor_count(product) * (double)layout->depth);
    return binder_bind_unfused(b, s, fused_nodes);
}

/* Starts the step with `n`, whose inputs from `first` up to `end` are packed. */
static sard_status add_step(preparer *p, node *n, int first, int end, node *product,
                            const narrow_parameters *packed) {
    step *s = preparer_add_step(p, &cpu_narrow_mat_mul, n, sizeof *packed);
    if (!s)
        return fail_memory(p->error);
    narrow_parameters *parameters = s->parameters;
    *parameters = *packed;
    for (int i = first; i < end; i++)
        if (node_input(n, i))
            preparer_spend(p, n->inputs[i]);
    if (product != n) {
        parameters->product = 1;
        TRY(preparer_take(p, s, product));
    }
    if (product->op == &op_gemm)
        epilogue_of_gemm(product, &parameters->chain);
    int own_links = parameters->chain.count;
    TRY(epilogue_extend(p, s, &parameters->chain));
    for (int i = own_links; i < parameters->chain.count; i++)
        parameters->chain.links[i].node -= parameters->product;
    return SARD_OK;
}

static sard_status claim_nbits(preparer *p, node *n) {
    const nbits_parameters *given = n->parameters;
    for (int i = NBITS_WEIGHTS; i <= NBITS_ZERO_POINTS; i++)
        if (node_input(n, i) && !n->inputs[i]->is_constant)
            return SARD_OK;
    if (node_input(n, NBITS_GROUPS) || given->K == 0 || given->N == 0 ||
        n->outputs[0]->facts.rank < 0)
        return SARD_OK;
    narrow_parameters packed = {0};
    TRY(narrow_pack_nbits(p, n, &packed.layout, &packed.weights));
    /* Longer blocks' sums would not be exact in float32. */
    packed.rounds_input = given->accuracy_level == ACCURACY_INT8 && p->fuses &&
                          packed.layout.format == NARROW_NIBBLES && given->block_size <= 4096;
    return add_step(p, n, NBITS_WEIGHTS, NBITS_GROUPS, n, &packed);
}

static sard_status narrow_claim(preparer *p, node *n) {
    if (n->output_count != 1 || !is_float32(n->outputs[0]))
        return SARD_OK;
    if (n->op == &op_mat_mul_nbits)
        return claim_nbits(p, n);
    narrow_weight weight;
    node *product = preparer_follower(p, n->outputs[0]);
    if (!product || !narrow_weight_describe(n, &weight) || !narrow_weight_suits(&weight, product) ||
        product->inputs[1] != n->outputs[0])
        return SARD_OK;
    narrow_parameters packed = {0};
    TRY(narrow_pack_weight(p, &weight, node_int(product, "transB"), &packed.layout,
                           &packed.weights));
    return add_step(p, n, 0, n->input_count, product, &packed);
}

const step_kind cpu_narrow_mat_mul = {"narrow_mat_mul", narrow_claim, NULL, narrow_bind};
