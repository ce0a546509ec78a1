#include "cpu/matmul/gemm.h"

#include "base/walk.h"
#include "cpu/matmul/gemv_kernels.h"
#include "cpu/movement/copy_kernels.h"
#include "cpu/steps.h"

#include <string.h>

static void pack_panel(const provider *cpu, const gemm_source *source, const float *from,
                       int64_t columns, int64_t width, float *to) {
    const struct copy_kernels *copy = KERNELS(copy, cpu);
    int64_t depth = source->depth;
    if (columns < width)
        memset(to, 0, (size_t)(source->taps * depth * width) * sizeof *to);
    if (source->taps > 1 && source->tap_stride == 1) {
        for (int64_t k = 0; k < depth; k++)
            copy->transpose(to + k * width, depth * width, from + k * source->depth_stride,
                            source->column_stride, columns, source->taps);
        return;
    }
    for (int64_t tap = 0; tap < source->taps; tap++, to += depth * width) {
        const float *run = from + tap * source->tap_stride;
        if (source->depth_stride == 1 && source->column_stride != 1)
            copy->transpose(to, width, run, source->column_stride, columns, depth);
        else
            for (int64_t k = 0; k < depth; k++)
                copy_strided(to + k * width, 1, run + k * source->depth_stride,
                             source->column_stride, columns, sizeof *to);
    }
}

void gemm_pack(const provider *cpu, const gemm_source *source, float *packed) {
    const struct gemm_kernels *kernels = KERNELS(gemm, cpu);
    for (int64_t column = 0; column < source->columns; column += kernels->panel) {
        int64_t columns = min_i64(kernels->panel, source->columns - column);
        pack_panel(cpu, source, source->data + column * source->column_stride, columns,
                   round_up(columns, kernels->lanes),
                   packed + column * source->taps * source->depth);
    }
}

void gemm_pack_matrix(const provider *cpu, const float *data, int64_t depth, int64_t columns,
                      int64_t depth_stride, int64_t column_stride, float *packed) {
    gemm_source source = {.data = data,
                          .taps = 1,
                          .depth = depth,
                          .columns = columns,
                          .depth_stride = depth_stride,
                          .column_stride = column_stride};
    gemm_pack(cpu, &source, packed);
}

typedef struct pack_job {
    const provider *cpu;
    const gemm_source *source;
    float *packed;
} pack_job;

static void pack_columns(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const pack_job *job = arguments;
    gemm_source part = *job->source;
    part.data += begin * part.column_stride;
    part.columns = end - begin;
    gemm_pack(job->cpu, &part, job->packed + begin * part.taps * part.depth);
}

void gemm_pack_in_parallel(const provider *cpu, thread_pool *pool, const gemm_source *source,
                           float *packed) {
    int64_t grain = grain_for(source->columns, source->taps * source->depth, pool->threads);
    parallel_ranges(pool, source->columns, round_up(grain, KERNELS(gemm, cpu)->panel), pack_columns,
                    &(pack_job){.cpu = cpu, .source = source, .packed = packed});
}

void gemm_multiply(const provider *cpu, gemm_block block) {
    const struct gemm_kernels *kernels = KERNELS(gemm, cpu);
    if (block.rows == 1 && !block.a_runs) {
        gemm_block whole_panels = block;
        whole_panels.columns -= block.columns % kernels->panel;
        KERNELS(gemv, cpu)->multiply(&whole_panels);
        block.column += whole_panels.columns;
        block.columns -= whole_panels.columns;
        block.b += whole_panels.columns * block.depth;
        block.c += whole_panels.columns;
    }
    if (block.columns > 0)
        kernels->multiply(&block);
}

/* The first block fetches B itself, and the last the weights of the next step. */
void gemm_fetch_next_rows(gemm_block *block, const float *a, int64_t rows) {
    int64_t next_rows = min_i64(block->rows, rows - block->row - block->rows);
    bool fetches = block->row > 0 && next_rows > 0 && block->a_stride == block->depth &&
                   block->depth * block->columns <= GEMM_CACHED_FLOATS;
    block->next = fetches ? a + block->rows * block->depth : NULL;
    block->next_bytes = next_rows * block->depth * (int64_t)sizeof *a;
}
