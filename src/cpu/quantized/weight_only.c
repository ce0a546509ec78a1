/* MatMulNBits, and a MatMul or Gemm whose B is a Cast or DequantizeLinear of a constant. With few
 * rows the weights widen in registers; with many, a panel at a time for the float GEMM. A model
 * that was converted to bfloat16 takes the products of cpu/matmul/bfloat16.h if the processor has
 * them. */
#include "cpu/quantized/weight_only.h"

#include "cpu/cpu.h"
#include "cpu/matmul/bfloat16.h"
#include "cpu/matmul/gemm.h"
#include "cpu/quantized/weight_only_pack.h"
#include "cpu/steps.h"
#include "ops/quantized/mat_mul_nbits.h"

typedef struct weight_only_parameters {
    weight_only_layout layout;
    int32_t weights;
    bool rounds_input; /* to bfloat16; then the layout has only its sizes */
    int32_t matmul;    /* its place among the step's nodes */
    epilogue chain;    /* whose places count from the matmul */
} weight_only_parameters;

typedef struct weight_only_task {
    const provider *cpu;
    const weight_only_layout *layout;
    const uint8_t *packed;
    const tensor *a, *y;
    const tensor *panels; /* each worker widens into its own */
    int64_t rows, piece_rows;
    int64_t groups; /* of panels, nearly equal; a block takes one */
    bool is_cold;   /* see gemm_block */
    bound_epilogue epilogue;
} weight_only_task;

void weight_only_multiply_widened(const provider *cpu, const weight_only_block *block,
                                  float *scratch, bool is_cold) {
    const struct gemm_kernels *kernels = KERNELS(gemm, cpu);
    const weight_only_layout *layout = block->layout;
    int64_t done = KERNELS(weight_only, cpu)->widen(block, kernels->panel, scratch);
    int64_t row = block->row + done;
    if (done == block->rows)
        return;
    kernels->multiply(&(gemm_block){.rows = block->rows - done,
                                    .columns = block->columns,
                                    .taps = 1,
                                    .depth = layout->depth,
                                    .a = block->a + done * layout->depth,
                                    .a_stride = layout->depth,
                                    .b = scratch,
                                    .c = block->c + row * layout->columns + block->column,
                                    .c_stride = layout->columns,
                                    .epilogue = block->epilogue,
                                    .row = row,
                                    .column = block->column,
                                    .next = block->panel + weight_only_panel_bytes(layout),
                                    .next_bytes = weight_only_panel_bytes(layout),
                                    .is_cold = is_cold});
}

static void multiply_panels(const void *arguments, int64_t begin, int64_t end, int worker) {
    const weight_only_task *task = arguments;
    const weight_only_layout *layout = task->layout;
    int64_t panels = divide_up(layout->columns, WEIGHT_ONLY_PANEL);
    for (int64_t index = begin; index < end; index++) {
        int64_t row = index / task->groups * task->piece_rows, group = index % task->groups;
        int64_t first = group * panels / task->groups, last = (group + 1) * panels / task->groups;
        int64_t column = first * WEIGHT_ONLY_PANEL;
        weight_only_block block = {.layout = layout,
                                   .panel = task->packed + first * weight_only_panel_bytes(layout),
                                   .rows = min_i64(task->piece_rows, task->rows - row),
                                   .columns =
                                       min_i64(last * WEIGHT_ONLY_PANEL, layout->columns) - column,
                                   .a = (float *)task->a->data + row * layout->depth,
                                   .c = task->y->data,
                                   .epilogue = &task->epilogue,
                                   .row = row,
                                   .column = column};
        if (task->panels)
            weight_only_multiply_widened(task->cpu, &block, worker_memory(task->panels, worker),
                                         task->is_cold);
        else
            KERNELS(weight_only, task->cpu)->multiply(&block);
    }
}

static sard_status run_weight_only(const void *arguments, op_runtime *runtime, sard_error *error) {
    (void)error;
    const weight_only_task *task = arguments;
    thread_pool *pool = runtime->pool;
    int64_t depth = task->layout->depth;
    int64_t count = divide_up(task->rows, task->piece_rows) * task->groups;
    int64_t cost = min_i64(task->rows, task->piece_rows) * depth *
                   divide_up(task->layout->columns, task->groups) / 4;
    /* Short ranges let the threads end together. */
    parallel_ranges(pool, count, grain_for(count, cost, pool->threads > 1 ? 4 * pool->threads : 1),
                    multiply_panels, task);
    return SARD_OK;
}

static sard_status weight_only_bind(binder *b, const step *whole) {
    const weight_only_parameters *parameters = whole->parameters;
    step from_matmul = *whole, *s = &from_matmul;
    s->nodes += parameters->matmul;
    s->node_count -= parameters->matmul;
    const weight_only_layout *layout = &parameters->layout;
    const node *n = s->nodes[0];
    const tensor *result = binder_peek(b, n->outputs[0]);
    if (tensor_count(result) == 0) {
        binder_write(b, n->outputs[0], NULL);
        return binder_bind_unfused(b, s, 1);
    }
    weight_only_task task = {.cpu = s->provider,
                             .layout = layout,
                             .packed = binder_weights(b, parameters->weights),
                             .a = binder_read_dense(b, n->inputs[0]),
                             .rows = tensor_count(result) / layout->columns};
    int fused_nodes;
    task.y =
        epilogue_bind(b, s, &parameters->chain, binder_read_dense(b, node_input(n, NBITS_BIAS)),
                      NULL, result->rank - 1, &task.epilogue, &fused_nodes);
    if (parameters->rounds_input) {
        bfloat16_emit(b, s->provider,
                      &(bfloat16_matmul){.a = task.a,
                                         .y = task.y,
                                         .packed = (const uint16_t *)task.packed,
                                         .rows = task.rows,
                                         .depth = layout->depth,
                                         .columns = layout->columns,
                                         .epilogue = task.epilogue});
        return binder_bind_unfused(b, s, fused_nodes);
    }
    task.groups = divide_up(layout->columns, WEIGHT_ONLY_PANEL);
    if (task.rows == 1)
        task.groups = min_i64(
            task.groups, round_up(divide_up(task.groups, WEIGHT_ONLY_STREAMS), binder_threads(b)));
    gemm_split split =
        gemm_split_work(s->provider, 1, task.rows, layout->columns, layout->depth, 1);
    task.piece_rows = split.piece_rows;
    task.is_cold = split.is_cold;
    const char *name = "gemm_weight_only";
    if (task.rows > KERNELS(weight_only, s->provider)->few_rows) {
        name = "gemm_widened";
        task.panels =
            binder_worker_space(b, (size_t)layout->depth * WEIGHT_ONLY_PANEL * sizeof(float));
    }
    binder_emit(b, name, run_weight_only, &task, sizeof task,
                2 * (double)tensor_count(result) * (double)layout->depth);
    return binder_bind_unfused(b, s, fused_nodes);
}

/* Starts the step with `n`, whose inputs from `first` up to `end` are packed. */
static sard_status add_step(preparer *p, node *n, int first, int end, node *matmul,
                            const weight_only_parameters *packed) {
    step *s = preparer_add_step(p, &cpu_weight_only, n, sizeof *packed);
    if (!s)
        return fail_memory(p->error);
    weight_only_parameters *parameters = s->parameters;
    *parameters = *packed;
    for (int i = first; i < end; i++)
        if (node_input(n, i))
            preparer_spend(p, n->inputs[i]);
    if (matmul != n) {
        parameters->matmul = 1;
        TRY(preparer_take(p, s, matmul));
    }
    if (matmul->op == &op_gemm)
        epilogue_of_gemm(matmul, &parameters->chain);
    int own_ops = parameters->chain.count;
    TRY(epilogue_extend(p, s, &parameters->chain));
    for (int i = own_ops; i < parameters->chain.count; i++)
        parameters->chain.ops[i].node -= parameters->matmul;
    return SARD_OK;
}

static sard_status claim_nbits(preparer *p, node *n) {
    if (!nbits_can_pack(n))
        return SARD_OK;
    weight_only_parameters packed = {0};
    quantized_matrix matrix = matrix_of_nbits(n);
    TRY(weight_only_pack(p, &matrix, &packed.layout, &packed.weights));
    return add_step(p, n, NBITS_WEIGHTS, NBITS_GROUPS, n, &packed);
}

static sard_status weight_only_claim(preparer *p, node *n) {
    if (n->output_count != 1 || !is_float32(n->outputs[0]))
        return SARD_OK;
    if (n->op == &op_mat_mul_nbits)
        return claim_nbits(p, n);
    compressed_weight weight;
    node *matmul = preparer_follower(p, n->outputs[0]);
    if (!matmul || !compressed_weight_describe(n, &weight) ||
        !compressed_weight_suits(&weight, matmul) || matmul->inputs[1] != n->outputs[0])
        return SARD_OK;
    quantized_matrix matrix = matrix_of_weight(&weight, node_int(matmul, "transB"));
    weight_only_parameters packed = {.layout = {.depth = matrix.depth, .columns = matrix.columns},
                                     .rounds_input = weight.codes->facts.type == SARD_BFLOAT16 &&
                                                     cpu_rounds_to_bfloat16(p->provider, p->unit)};
    TRY(packed.rounds_input ? bfloat16_pack(p, &matrix, &packed.weights)
                            : weight_only_pack(p, &matrix, &packed.layout, &packed.weights));
    return add_step(p, n, 0, n->input_count, matmul, &packed);
}

const step_kind cpu_weight_only = {
    .name = "weight_only_mat_mul", .claim = weight_only_claim, .bind = weight_only_bind};
