#include "gpu/tactics/tiles.h"

#include "base/checked.h"

#include <string.h>

enum {
    SMALL_SIDE = 64,
    LARGE_SIDE = 128,
    LEAST_PART_DEPTH = 128,
    MOST_PARTS = 32,
    MOST_GEMV_ROWS = 4,
    LEAST_GEMV_WEIGHTS = 1 << 14,
    LEAST_GEMV_PART_DEPTH = 1024
};

static int64_t count_tiles(const matmul_arguments *problem, int side) {
    return problem->batches.count * divide_up(problem->rows, side) *
           divide_up(problem->columns, side);
}

/* The large tile halves the loads, but pays only if it fills the device with little waste. */
static bool prefers_large_tile(const matmul_arguments *problem, int processors) {
    int64_t large = count_tiles(problem, LARGE_SIDE);
    return large >= processors && 3 * large <= count_tiles(problem, SMALL_SIDE);
}

/* If the tiles do not fill the device, as at batch 1, several work-groups share each one. */
static void split_depth(matmul_arguments *problem, int64_t tiles, int processors, int least_depth) {
    int64_t parts = min_i64(2 * (int64_t)processors / tiles, problem->depth / least_depth);
    parts = clamp_i64(parts, 1, MOST_PARTS);
    problem->part_depth = (int)round_up(divide_up(problem->depth, parts), 32);
    problem->parts = parts > 1 ? (int)divide_up(problem->depth, problem->part_depth) : 1;
}

/* Each row reads B again, though mostly from the cache. A small B costs only its launch anyway. */
static bool prefers_gemv(const matmul_arguments *problem) {
    return problem->rows <= MOST_GEMV_ROWS &&
           (int64_t)problem->depth * problem->columns >= LEAST_GEMV_WEIGHTS &&
           (problem->b_depth_stride == 1 || problem->b_column_stride == 1);
}

static gpu_launch choose_gemv(const gpu_device *gpu, matmul_arguments *problem) {
    int64_t groups = (int64_t)problem->batches.count * problem->rows *
                     divide_up(problem->columns, GEMV_COLUMNS(problem->b_depth_stride == 1));
    split_depth(problem, groups, gpu->processors, LEAST_GEMV_PART_DEPTH);
    return (gpu_launch){.kernel = KERNEL_gemv,
                        .groups = (uint32_t)(groups * problem->parts),
                        .arguments = problem,
                        .argument_size = sizeof *problem};
}

gpu_launch tiles_choose(const gpu_device *gpu, bool is_convolution, matmul_arguments *problem) {
    if (!is_convolution && prefers_gemv(problem))
        return choose_gemv(gpu, problem);
    bool is_large = prefers_large_tile(problem, gpu->processors);
    int64_t tiles = count_tiles(problem, is_large ? LARGE_SIDE : SMALL_SIDE);
    split_depth(problem, tiles, gpu->processors, LEAST_PART_DEPTH);
    return (gpu_launch){.kernel = KERNEL_gemm_64 + 2 * is_convolution + is_large,
                        .groups = (uint32_t)(tiles * problem->parts),
                        .arguments = problem,
                        .argument_size = sizeof *problem};
}

int64_t tiles_choose_small(const gpu_device *gpu, matmul_arguments *problem) {
    int64_t tiles = count_tiles(problem, SMALL_SIDE);
    split_depth(problem, tiles, gpu->processors, LEAST_PART_DEPTH);
    return tiles * problem->parts;
}

parts_arguments matmul_as_matrix(const matmul_arguments *problem, bool is_convolution) {
    int batches = problem->batches.count;
    return (parts_arguments){.rows = problem->rows * (is_convolution ? 1 : batches),
                             .columns = problem->columns * (is_convolution ? batches : 1),
                             .parts = problem->parts,
                             .type = problem->y_type,
                             .epilogue = problem->epilogue};
}

sard_status tiles_run_epilogue(stream *queue, gpu_kernel kernel, const parts_arguments *matrix,
                               const gpu_matmul *work, void *from, sard_error *error) {
    int64_t fours = matrix->rows * divide_up(matrix->columns, 4);
    gpu_launch pass = {.kernel = kernel,
                       .groups = (uint32_t)divide_up(fours, GROUP_SIZE),
                       .arguments = matrix,
                       .argument_size = sizeof *matrix};
    memcpy(pass.pointers, work->pointers, sizeof pass.pointers);
    pass.pointers[1] = from;
    return ((const gpu_device *)queue->owner)->launch(queue, &pass, error);
}

/* Without a workspace, the depth is not split. */
static sard_status run(stream *queue, const gpu_matmul *work, sard_error *error) {
    const gpu_device *gpu = (const gpu_device *)queue->owner;
    matmul_arguments problem = work->arguments;
    gpu_launch pass = tiles_choose(gpu, work->is_convolution, &problem);
    memcpy(pass.pointers, work->pointers, sizeof pass.pointers);
    if (problem.parts == 1 || !work->workspace) {
        pass.groups /= (uint32_t)problem.parts;
        problem.parts = 1;
        problem.part_depth = problem.depth;
        return gpu->launch(queue, &pass, error);
    }
    pass.pointers[0] = work->workspace;
    TRY(gpu->launch(queue, &pass, error));
    parts_arguments matrix = matmul_as_matrix(&problem, work->is_convolution);
    return tiles_run_epilogue(queue, KERNEL_add_parts, &matrix, work, work->workspace, error);
}

static bool accepts(const gpu_device *gpu, const gpu_matmul *work, size_t *workspace) {
    matmul_arguments p = work->arguments;
    tiles_choose(gpu, work->is_convolution, &p);
    *workspace = p.parts == 1 ? 0 : sizeof(float) * p.parts * p.batches.count * p.rows * p.columns;
    return true;
}

const gpu_tactic tiled_tactic = {.accepts = accepts, .run = run};
