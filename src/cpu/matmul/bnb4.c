/* MatMulBnb4. A piece of work widens some columns of the weights, packs them, and multiplies. */
#include "cpu/matmul/gemm.h"
#include "cpu/steps.h"
#include "ops/quantized/mat_mul_bnb4.h"

typedef struct bnb4_task {
    const provider *cpu;
    const void *parameters;
    const tensor *inputs[BNB4_ABSMAX + 1], *y, *space;
    int64_t rows, depth, columns, panel;
} bnb4_task;

static void multiply_panels(const void *arguments, int64_t begin, int64_t end, int worker) {
    const bnb4_task *task = arguments;
    op_call call = {.parameters = task->parameters, .inputs = task->inputs};
    float *packed = worker_memory(task->space, worker),
          *widened = packed + task->panel * task->depth;
    for (int64_t column = begin * task->panel; column < end * task->panel; column += task->panel) {
        gemm_block block = {.rows = task->rows,
                            .columns = min_i64(task->panel, task->columns - column),
                            .taps = 1,
                            .depth = task->depth,
                            .a = task->inputs[BNB4_INPUT]->data,
                            .a_stride = task->depth,
                            .b = packed,
                            .c = (float *)task->y->data + column,
                            .c_stride = task->columns,
                            .next = packed};
        bnb4_dequantize(&call, column * task->depth, block.columns * task->depth, widened);
        gemm_pack_matrix(task->cpu, widened, task->depth, block.columns, 1, task->depth, packed);
        KERNELS(gemm, task->cpu)->multiply(&block);
    }
}

static sard_status bnb4_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    bnb4_task task = {.cpu = s->provider,
                      .parameters = n->parameters,
                      .depth = node_int(n, "K"),
                      .columns = node_int(n, "N"),
                      .panel = KERNELS(gemm, s->provider)->panel};
    for (int i = 0; i <= BNB4_ABSMAX; i++)
        task.inputs[i] = binder_read_dense(b, n->inputs[i]);
    task.y = binder_write(b, n->outputs[0], NULL);
    task.rows = tensor_count(task.y) / task.columns;
    task.space = binder_worker_space(b, 2 * (size_t)(task.panel * task.depth) * sizeof(float));
    emit_ranges(b, "gemm_bnb4", multiply_panels, &task, sizeof task,
                divide_up(task.columns, task.panel), task.depth * (task.panel + task.rows),
                2 * (double)tensor_count(task.y) * (double)task.depth);
    return SARD_OK;
}

static bool bnb4_accepts(const node *n) {
    return n->op == &op_mat_mul_bnb4 && is_float32(n->inputs[BNB4_INPUT]) &&
           node_int(n, "transB") && node_int(n, "K") > 0;
}

const step_kind cpu_bnb4 = {.name = "bnb4", .accepts = bnb4_accepts, .bind = bnb4_bind};
