/* Runs a forest. A task takes a block of rows through a few trees at a time, which therefore stay
 * in the cache. Each row's votes are added in the trees' order, whatever the block. */
#include "ops/ml/forest.h"

#include <math.h>

#define MOST_BLOCK_ROWS 128

typedef struct forest_job {
    const op_call *call;
    const forest *trees;
    const column *labels;
    vote_counter *count;
    const void *features;
    bool is_float32;
    int64_t width, block_rows;
    double *scores; /* a block for each worker */
} forest_job;

/* Walks FOREST_LANES trees in step. No jump depends on a feature, so the loads overlap. */
static inline __attribute__((always_inline)) void
walk_in_step(const tree_node *nodes, const uint32_t *roots, uint32_t depth, const float *features,
             bool has_missing_first, uint32_t *leaves) {
    uint32_t at[FOREST_LANES];
#pragma GCC unroll 8
    for (int lane = 0; lane < FOREST_LANES; lane++)
        at[lane] = roots[lane];
    for (uint32_t moved = 1; moved && depth > 0; depth--) {
        moved = 0;
#pragma GCC unroll 8
        for (int lane = 0; lane < FOREST_LANES; lane++) {
            const tree_node *step = &nodes[at[lane]];
            float x =
                features[has_missing_first ? step->feature & ~MISSING_GOES_FIRST : step->feature];
            size_t side = !(x <= step->limit);
            if (has_missing_first)
                side &= ~((step->feature >> 31) & (isnan(x) != 0));
            moved |= step->next[side] ^ at[lane];
            at[lane] = step->next[side];
        }
    }
#pragma GCC unroll 8
    for (int lane = 0; lane < FOREST_LANES; lane++)
        leaves[lane] = at[lane];
}

static bool branch_holds(const branch *test, double x) {
    if (isnan(x))
        return test->takes_missing || test->mode == BRANCH_NEQ;
    switch (test->mode) {
    case BRANCH_LEQ:
        return x <= test->threshold;
    case BRANCH_LT:
        return x < test->threshold;
    case BRANCH_GTE:
        return x >= test->threshold;
    case BRANCH_GT:
        return x > test->threshold;
    case BRANCH_EQ:
        return x == test->threshold;
    case BRANCH_NEQ:
        return x != test->threshold;
    default:
        for (const double *member = test->members; !isnan(*member); member++)
            if (x == *member)
                return true;
        return false;
    }
}

static uint32_t walk_plainly(const forest *trees, uint32_t at, const double *features) {
    for (const branch *test; (test = &trees->branches[at])->mode != BRANCH_NONE;) {
        const tree_node *step = &trees->nodes[at];
        bool is_flipped = test->mode == BRANCH_GT || test->mode == BRANCH_GTE;
        bool holds = branch_holds(test, features[step->feature & ~MISSING_GOES_FIRST]);
        at = step->next[holds == is_flipped];
    }
    return at;
}

static inline void add_votes(const forest *trees, const uint32_t *leaves, double *scores) {
    const tree_node *nodes = trees->nodes;
    const vote *votes = trees->votes;
    int aggregate = trees->aggregate;
    for (int lane = 0; lane < FOREST_LANES; lane++) {
        for (uint32_t i = nodes[leaves[lane]].first_vote; i != 0; i = votes[i].next) {
            double *score = &scores[votes[i].target];
            if (aggregate <= AGGREGATE_SUM)
                *score += votes[i].weight;
            else
                *score = (aggregate == AGGREGATE_MIN ? fmin : fmax)(*score, votes[i].weight);
        }
    }
}

static void walk_group(const forest_job *job, int64_t group, int64_t begin, int64_t end,
                       double *scores) {
    const forest *trees = job->trees;
    const uint32_t *roots = trees->roots + group * FOREST_LANES;
    for (int64_t row = begin; row < end; row++, scores += trees->target_count) {
        uint32_t leaves[FOREST_LANES];
        const float *features = (const float *)job->features + row * job->width;
        if (!job->is_float32)
            for (int lane = 0; lane < FOREST_LANES; lane++)
                leaves[lane] = walk_plainly(trees, roots[lane],
                                            (const double *)job->features + row * job->width);
        else if (trees->has_missing_first)
            walk_in_step(trees->nodes, roots, trees->depths[group], features, true, leaves);
        else
            walk_in_step(trees->nodes, roots, trees->depths[group], features, false, leaves);
        add_votes(trees, leaves, scores);
    }
}

static void score_block(const void *arguments, int64_t begin, int64_t end, int worker) {
    const forest_job *job = arguments;
    const forest *trees = job->trees;
    const tensor *y = job->call->outputs[job->call->output_count - 1];
    int64_t targets = trees->target_count, count = (end - begin) * targets;
    double *scores = job->scores + worker * (job->block_rows * targets + 16);
    bool is_extreme = trees->aggregate > AGGREGATE_SUM;
    for (int64_t i = 0; i < count; i++)
        scores[i] = is_extreme ? NAN : 0; /* fmin and fmax pass over NaN */
    for (int64_t group = 0; group * FOREST_LANES < trees->tree_count; group++) {
        if ((group % 256 == 255 || trees->depths[group] > 256) &&
            task_should_stop(job->call->runtime->pool, worker))
            return;
        walk_group(job, group, begin, end, scores);
    }
    for (int64_t i = 0; trees->aggregate != AGGREGATE_SUM && i < count; i++) {
        if (is_extreme && isnan(scores[i]))
            scores[i] = 0;
        else if (!is_extreme && trees->tree_count > 0)
            scores[i] /= (double)trees->tree_count;
    }
    for (int64_t row = begin; row < end; row++) {
        int64_t label = job->count(job->call->parameters, scores + (row - begin) * targets);
        if (job->labels)
            column_copy(*job->labels, label, job->call->outputs[0], row);
    }
    elements_write_float64(y->type, y->data, begin * targets, count, scores);
}

sard_status forest_infer(const op_call *call, const forest *trees, const column *labels) {
    const tensor *x = call->inputs[0];
    TRY(scores_infer(call, labels, -1, trees->target_count));
    dim width = x->rank > 0 ? x->shape[x->rank - 1] : trees->feature_count;
    if (dim_is_constant(width) && width < trees->feature_count)
        return op_fail(call, "the input has shape %s, but the trees read feature %" PRId64,
                       SHAPE_OF(x), trees->feature_count - 1);
    return SARD_OK;
}

sard_status forest_compute(const op_call *call, const forest *trees, const column *labels,
                           vote_counter *count) {
    const tensor *x = call->inputs[0];
    thread_pool *pool = call->runtime->pool;
    int64_t rows = call->outputs[0]->shape[0];
    forest_job job = {.call = call,
                      .trees = trees,
                      .labels = labels,
                      .count = count,
                      .width = x->shape[x->rank - 1]};
    job.is_float32 = type_in(x->type, TYPE(FLOAT32) | TYPE(FLOAT16)) && !trees->has_equalities;
    job.features = features_as(call, job.is_float32 ? SARD_FLOAT32 : SARD_FLOAT64);
    /* Two blocks a thread, unless they would be too little work or too many scores. */
    int64_t share = max_i64(divide_up(rows, 2 * pool->threads - 1), 1024 / (trees->tree_count + 8));
    share = min_i64(share, min_i64(rows, 8192 / trees->target_count));
    job.block_rows = clamp_i64(share, 1, MOST_BLOCK_ROWS);
    int64_t workers = min_i64(pool->threads, divide_up(rows, job.block_rows));
    job.scores =
        op_scratch(call, workers * (job.block_rows * trees->target_count + 16), sizeof(double));
    if (!job.features || !job.scores)
        return fail_memory(call->error);
    parallel_ranges(pool, rows, job.block_rows, score_block, &job);
    return SARD_OK;
}
