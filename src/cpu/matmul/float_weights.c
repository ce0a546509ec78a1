/* Packs the float32 weights of matmuls and convolutions.
 *
 * Training with weight decay leaves some weights vanishingly small. Many processors take a hundred
 * times as long over a subnormal factor or result, so those weights are packed as zeros. */
#include "cpu/matmul/gemm.h"
#include "cpu/movement/copy_kernels.h"
#include "cpu/steps.h"

#include <math.h>

/* A tiny weight is dropped only beside one 2^60 times its size, so rounding hides the change. */
#define TINY 0x1p-100F
#define ORDINARY 0x1p-40F

enum {
    SLICE_FLOATS = 64 << 10, /* so that they are still in cache when they are packed */
    LEAST_SLICE_DEPTH = 8    /* so that each panel is written in runs of some cache lines */
};

static bool has_ordinary(const float *weights, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (fabsf(weights[i]) > ORDINARY)
            return true;
    return false;
}

typedef struct flushing {
    const struct copy_kernels *kernels;
    float *weights;
} flushing;

static void flush_range(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const flushing *job = arguments;
    job->kernels->drop_tiny(job->weights + begin, end - begin, TINY);
}

static void drop_tiny(preparer *p, float *weights, int64_t count) {
    if (has_ordinary(weights, count))
        parallel_ranges(p->pool, count, SLICE_FLOATS, flush_range,
                        &(flushing){.kernels = KERNELS(copy, p->provider), .weights = weights});
}

static bool drops_tiny(const preparer *p, const value *weights) {
    const buffer *counted = weights->facts.buffer;
    bool is_shared = weights->facts.data && (!counted || counted->references > 1);
    return p->fuses && weights->use_count <= 1 && !is_shared;
}

sard_status pack_float_weights(preparer *p, value *weights, const void *form, size_t form_size,
                               int64_t floats, int32_t *number, void **data) {
    TRY(preparer_pack(p, weights, form, form_size, (size_t)floats * sizeof(float), number, data));
    if (*data && drops_tiny(p, weights))
        drop_tiny(p, weights->facts.data, tensor_count(&weights->facts));
    return SARD_OK;
}

/* A matrix that goes from its file to its panels a slice of rows at a time. */
typedef struct matrix_stream {
    const provider *cpu;
    file_range stored;
    int64_t rows, width, slice_rows; /* as it is stored */
    bool flips, drops_tiny;
    float *slices, *packed; /* there is a slice for each worker */
    atomic_bool has_faint_slice;
    _Atomic sard_status status;
    sard_error *error;
} matrix_stream;

static void pack_slice(const matrix_stream *job, const float *slice, int64_t first, int64_t rows) {
    if (job->flips) {
        gemm_pack_matrix(job->cpu, slice, job->width, rows, 1, job->width,
                         job->packed + first * job->width);
        return;
    }
    const struct gemm_kernels *kernels = KERNELS(gemm, job->cpu);
    for (int64_t column = 0; column < job->width; column += kernels->panel) {
        int64_t columns = min_i64(kernels->panel, job->width - column);
        gemm_pack_matrix(job->cpu, slice + column, rows, columns, job->width, 1,
                         job->packed + column * job->rows +
                             first * round_up(columns, kernels->lanes));
    }
}

static void stream_slice(const void *arguments, int64_t begin, int64_t end, int worker) {
    matrix_stream *job = (matrix_stream *)arguments;
    if (job->status != SARD_OK)
        return;
    float *slice = job->slices + worker * job->slice_rows * job->width;
    int64_t count = (end - begin) * job->width;
    file_range range = job->stored;
    range.offset += (size_t)(begin * job->width) * sizeof *slice;
    range.size = (size_t)count * sizeof *slice;
    sard_error cause;
    sard_status status = file_read(range, slice, &cause);
    if (status != SARD_OK) {
        if (atomic_compare_exchange_strong(&job->status, &(sard_status){SARD_OK}, status))
            error_write(job->error, "%s", cause.message);
        return;
    }
    if (job->drops_tiny && has_ordinary(slice, count))
        KERNELS(copy, job->cpu)->drop_tiny(slice, count, TINY);
    else if (job->drops_tiny)
        job->has_faint_slice = true;
    pack_slice(job, slice, begin, end - begin);
}

static sard_status stream_matrix(preparer *p, const value *weights, bool flips, float *packed,
                                 int64_t size) {
    matrix_stream job = {.cpu = p->provider,
                         .stored = weights->stored,
                         .rows = weights->facts.shape[0],
                         .width = weights->facts.shape[1],
                         .flips = flips,
                         .drops_tiny = drops_tiny(p, weights),
                         .packed = packed,
                         .error = p->error};
    int64_t unit = flips ? KERNELS(gemm, p->provider)->panel : LEAST_SLICE_DEPTH;
    job.slice_rows = min_i64(round_up(divide_up(SLICE_FLOATS, job.width), unit), job.rows);
    int64_t workers = min_i64(p->pool->threads, divide_up(job.rows, job.slice_rows));
    job.slices = memory_allocate(p->unit->memory.account,
                                 (size_t)(workers * job.slice_rows * job.width) * sizeof(float));
    if (!job.slices)
        return fail_memory(p->error);
    parallel_ranges(p->pool, job.rows, job.slice_rows, stream_slice, &job);
    memory_free(job.slices);
    /* Its tiny weights go only if another slice has an ordinary one. */
    if (job.status == SARD_OK && job.has_faint_slice)
        drop_tiny(p, packed, size);
    return job.status;
}

sard_status gemm_pack_constant(preparer *p, value *weights, bool flips, int32_t *number) {
    const tensor *facts = &weights->facts;
    const char *form = flips ? "gemm_t" : "gemm_n";
    int64_t size = gemm_packed_size(p->provider, facts->shape[flips], facts->shape[!flips]);
    void *packed;
    if (!facts->data && !weights->narrow && weights->stored.source && size > SLICE_FLOATS) {
        TRY(preparer_pack_unloaded(p, weights, form, 6, (size_t)size * sizeof(float), number,
                                   &packed));
        return packed ? stream_matrix(p, weights, flips, packed, size) : SARD_OK;
    }
    TRY(pack_float_weights(p, weights, form, 6, size, number, &packed));
    if (packed)
        gemm_pack_in_parallel(p->provider, p->pool,
                              &(gemm_source){.data = facts->data,
                                             .taps = 1,
                                             .depth = facts->shape[flips],
                                             .columns = facts->shape[!flips],
                                             .depth_stride = facts->strides[flips],
                                             .column_stride = facts->strides[!flips]},
                              packed);
    return SARD_OK;
}
