/* The tactic on tensor cores: chooses a tile and a split of the depth, and launches that kernel. */
#include "gpu/cuda/mma.h"

#include "base/checked.h"
#include "gpu/cuda/tactics.h"

#include <math.h>
#include <string.h>

/* Variants 1 to 4 take these tiles with the depth whole, and 5 to 8 take them with it split. */
static const struct { int rows, columns; } tiles[] = {{128, 128}, {128, 64}, {64, 64}, {32, 32}};

enum {
    TILE_COUNT = COUNT_OF(tiles),
    MOST_PARTS = 16
};

typedef struct mma_plan {
    int tile, parts, part_depth;
    int64_t blocks; /* 0 if there is no plan */
    double cycles;
} mma_plan;

/* The kernel with this tile, which copies asynchronously if it may. KERNEL_COUNT if there is none.
 */
static gpu_kernel choose_kernel(const gpu_device *gpu, const mma_arguments *p, int factor,
                                int tile) {
    bool may_be_async = p->a_in_vectors && p->b_in_vectors;
    gpu_kernel chosen = KERNEL_COUNT;
    for (gpu_kernel kernel = SHARED_KERNEL_COUNT; kernel < KERNEL_COUNT; kernel++) {
        const gpu_kernel_entry *entry = &gpu_kernels[kernel];
        if (entry->tile_rows == tiles[tile].rows && entry->tile_columns == tiles[tile].columns &&
            gpu_can_multiply(gpu, kernel, factor) &&
            (entry->is_async ? may_be_async : chosen == KERNEL_COUNT))
            chosen = kernel;
    }
    return chosen;
}

/* A rough model, from the cards' published rates. A multiprocessor either is kept busy by its share
 * of the blocks, or waits for memory in each of a few rounds of them. */
static double estimate_cycles(const gpu_device *gpu, const gpu_kernel_entry *kernel,
                              const mma_plan *plan, int64_t stages) {
    const double cache_bytes_per_cycle = 40, memory_latency = 800, start = 1500, join = 2000;
    int rows = kernel->tile_rows, columns = kernel->tile_columns;
    bool is_for_data_centres = gpu->architecture % 10 == 0 && gpu->architecture < 120;
    double area = rows * columns, bytes = MMA_STAGE_BYTES(rows, columns);
    double products = area * MMA_LINE_BYTES(rows, columns) / (is_for_data_centres ? 2048 : 1024);
    double loads = bytes / cache_bytes_per_cycle;
    double stage = fmax(products, loads) + fmin(products, loads) / 4;
    double waiting = fmax(1.25 * stage, memory_latency * bytes / (kernel->shared_bytes - bytes));
    double ending = area / 16;

    int64_t share = divide_up(plan->blocks, gpu->processors);
    int64_t rounds = divide_up(share, is_for_data_centres && area < 128 * 128 ? 3 : 2);
    double cycles = fmax(start + (double)share * ((double)stages * stage + ending),
                         (double)rounds * (start + (double)stages * waiting + ending));
    if (plan->parts > 1)
        cycles += join + (double)(plan->parts + share) * area * 4 / cache_bytes_per_cycle;
    return cycles;
}

static bool uses_parts_pointer(const gpu_epilogue *epilogue) {
    for (int i = 0; i < epilogue->count; i++)
        if (FIRST_OPERAND + epilogue->ops[i].operand == MMA_PARTS_POINTER)
            return true;
    return false;
}

/* The plan does not depend on addresses, so neither do the workspace and the result's bits. */
static mma_plan choose_plan(const gpu_device *gpu, const mma_arguments *p, mma_choice choice,
                            bool has_workspace) {
    int variant = choice.variant;
    const matmul_arguments *m = &p->matmul;
    mma_plan best = {.cycles = INFINITY};
    for (int tile = 0; tile < TILE_COUNT; tile++) {
        gpu_kernel kernel = choose_kernel(gpu, p, choice.factor, tile);
        if (kernel == KERNEL_COUNT || (variant > 0 && (variant - 1) % TILE_COUNT != tile))
            continue;
        int rows = tiles[tile].rows, columns = tiles[tile].columns;
        int stage_depth = MMA_LINE_BYTES(rows, columns) / mma_type_size(m->b_type);
        int64_t stages = divide_up(m->depth, stage_depth);
        int64_t count =
            m->batches.count * divide_up(m->rows, rows) * divide_up(m->columns, columns);
        bool may_split = has_workspace && (variant == 0 || variant > TILE_COUNT) &&
                         count <= MMA_MOST_SPLIT_TILES && !uses_parts_pointer(&m->epilogue);
        int64_t most_parts = may_split ? clamp_i64(stages, 1, MOST_PARTS) : 1;
        for (int parts = variant > TILE_COUNT ? 2 : 1; parts <= most_parts; parts++) {
            int64_t part_stages = divide_up(stages, parts);
            if (parts > 1 && part_stages * (parts - 1) >= stages)
                continue; /* the last part would be empty */
            mma_plan plan = {.tile = tile,
                             .parts = parts,
                             .part_depth = (int)part_stages * stage_depth,
                             .blocks = count * parts};
            plan.cycles = estimate_cycles(gpu, &gpu_kernels[kernel], &plan, part_stages);
            if (plan.cycles < best.cycles)
                best = plan;
        }
    }
    return best;
}

bool mma_accepts(const gpu_device *gpu, const mma_arguments *p, mma_choice choice,
                 size_t *workspace) {
    mma_plan plan = choose_plan(gpu, p, choice, true);
    size_t tile_bytes = sizeof(float) * tiles[plan.tile].rows * tiles[plan.tile].columns;
    *workspace = plan.parts > 1 ? (size_t)plan.blocks * tile_bytes : 0;
    return plan.blocks > 0;
}

sard_status mma_launch(stream *queue, mma_arguments *p, size_t size, mma_choice choice,
                       void *const pointers[MAX_POINTERS], void *workspace, sard_error *error) {
    const gpu_device *gpu = (const gpu_device *)queue->owner;
    mma_plan plan = choose_plan(gpu, p, choice, true);
    p->counter_set = ((const cuda_stream *)queue)->counter_set;
    if (plan.parts > 1 && (!workspace || p->counter_set < 0))
        plan = choose_plan(gpu, p, (mma_choice){choice.factor, 1 + plan.tile}, false);
    mma_check_alignment(p, pointers);
    /* Not every tile of integers has a kernel for unaligned factors, but all give the same bits. */
    if (choose_kernel(gpu, p, choice.factor, plan.tile) == KERNEL_COUNT)
        plan = choose_plan(gpu, p, (mma_choice){.factor = choice.factor}, false);
    if (plan.blocks == 0)
        return fail(error, SARD_UNSUPPORTED, "no kernel on tensor cores takes this matmul");
    p->matmul.parts = plan.parts;
    p->matmul.part_depth = plan.part_depth;
    mma_set_tile(p, tiles[plan.tile].rows, tiles[plan.tile].columns);

    gpu_launch launch = {.kernel = choose_kernel(gpu, p, choice.factor, plan.tile),
                         .groups = (uint32_t)plan.blocks,
                         .arguments = p,
                         .argument_size = size};
    memcpy(launch.pointers, pointers, sizeof launch.pointers);
    if (plan.parts > 1)
        launch.pointers[MMA_PARTS_POINTER] = workspace;
    return gpu->launch(queue, &launch, error);
}

static bool describe(const gpu_matmul *work, mma_arguments *p) {
    return work->arguments.a_type == work->arguments.b_type && mma_describe(work, p);
}

static mma_choice choice_for(const gpu_matmul *work) {
    return (mma_choice){.factor = work->arguments.b_type, .variant = work->variant};
}

static bool accepts(const gpu_device *gpu, const gpu_matmul *work, size_t *workspace) {
    mma_arguments p;
    return describe(work, &p) && mma_accepts(gpu, &p, choice_for(work), workspace);
}

static sard_status run(stream *queue, const gpu_matmul *work, sard_error *error) {
    mma_arguments p;
    if (!describe(work, &p))
        return fail(error, SARD_UNSUPPORTED,
                    "the kernels on tensor cores cannot read these factors");
    return mma_launch(queue, &p, sizeof p, choice_for(work), work->pointers, work->workspace,
                      error);
}

const gpu_tactic mma_tactic = {.variant_count = 1 + 2 * TILE_COUNT, .accepts = accepts, .run = run};
