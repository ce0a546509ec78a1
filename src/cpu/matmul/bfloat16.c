#include "cpu/matmul/bfloat16.h"

#include "cpu/cpu.h"
#include "cpu/matmul/gemm.h"
#include "cpu/steps.h"

bool cpu_rounds_to_bfloat16(const provider *cpu, const module *unit) {
    return KERNELS(bfloat16, cpu)->multiply && is_converted_to_bfloat16(unit);
}

typedef struct pack_job {
    const struct bfloat16_kernels *kernels;
    const quantized_matrix *source;
    uint16_t *packed;
} pack_job;

static void pack_panel(const void *arguments, int64_t index, int worker) {
    (void)worker;
    const pack_job *job = arguments;
    const quantized_matrix source = *job->source;
    const uint16_t *numbers = source.codes->facts.data;
    int64_t group = job->kernels->group, width = job->kernels->panel, first = index * width;
    uint16_t *to = job->packed + first * round_up(source.depth, group);
    for (int64_t top = 0; top < source.depth; top += group)
        for (int64_t n = first; n < first + width; n++)
            for (int64_t k = top; k < top + group; k++)
                *to++ = k < source.depth && n < source.columns
                            ? numbers[k * source.depth_stride + n * source.column_stride]
                            : 0;
}

sard_status bfloat16_pack(preparer *p, const quantized_matrix *source, int32_t *number) {
    const struct bfloat16_kernels *kernels = KERNELS(bfloat16, p->provider);
    int64_t form[] = {kernels->panel, kernels->group, source->depth, source->depth_stride};
    int64_t panels = divide_up(source->columns, kernels->panel);
    int64_t count = panels * kernels->panel * round_up(source->depth, kernels->group);
    void *packed;
    TRY(preparer_pack(p, source->codes, form, sizeof form, (size_t)count * sizeof(uint16_t), number,
                      &packed));
    if (packed)
        parallel_for(p->pool, panels, pack_panel,
                     &(pack_job){.kernels = kernels, .source = source, .packed = packed});
    return SARD_OK;
}

typedef struct bfloat16_task {
    const struct bfloat16_kernels *kernels;
    bfloat16_matmul matmul;
    const tensor *rounded;
    int64_t padded_depth;
    gemm_split split;
} bfloat16_task;

static void round_rows(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const bfloat16_task *task = arguments;
    int64_t depth = task->matmul.depth;
    for (int64_t row = begin; row < end; row++)
        task->kernels->round_row((float *)task->matmul.a->data + row * depth, depth,
                                 (uint16_t *)task->rounded->data + row * task->padded_depth);
}

static void multiply_piece(const void *arguments, int64_t index, int worker) {
    (void)worker;
    const bfloat16_task *task = arguments;
    gemm_block piece;
    gemm_piece(&task->split, index, &piece);
    task->kernels->multiply(
        &(bfloat16_block){.rows = piece.rows,
                          .columns = piece.columns,
                          .depth = task->padded_depth,
                          .a = (uint16_t *)task->rounded->data + piece.row * task->padded_depth,
                          .b = task->matmul.packed + piece.column * task->padded_depth,
                          .y = task->matmul.y->data,
                          .y_stride = task->matmul.columns,
                          .epilogue = &task->matmul.epilogue,
                          .row = piece.row,
                          .column = piece.column});
}

static sard_status run_bfloat16(const void *arguments, op_runtime *runtime, sard_error *error) {
    (void)error;
    const bfloat16_task *task = arguments;
    int64_t rows = task->matmul.rows;
    parallel_ranges(runtime->pool, rows,
                    grain_for(rows, task->matmul.depth, runtime->pool->threads), round_rows, task);
    parallel_for(runtime->pool, task->split.count, multiply_piece, task);
    return SARD_OK;
}

void bfloat16_emit(binder *b, const provider *cpu, const bfloat16_matmul *matmul) {
    bfloat16_task task = {.kernels = KERNELS(bfloat16, cpu), .matmul = *matmul};
    task.padded_depth = round_up(matmul->depth, task.kernels->group);
    task.rounded = binder_scratch(b, SARD_BFLOAT16, matmul->rows * task.padded_depth);
    /* Two of these numbers take the time and the memory of one float. */
    task.split = gemm_split_work(cpu, 1, matmul->rows, matmul->columns, task.padded_depth / 2,
                                 binder_threads(b));
    binder_emit(b, "gemm_bfloat16", run_bfloat16, &task, sizeof task,
                2 * (double)tensor_count(matmul->y) * (double)matmul->depth);
}
