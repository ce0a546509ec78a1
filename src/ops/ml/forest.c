#include "ops/ml/forest.h"

#include <math.h>

sard_status forest_start(forest *trees, int64_t node_count, int64_t most_votes, int64_t most_trees,
                         arena *memory, sard_error *error) {
    if (trees->target_count < 1 || trees->target_count > INT32_MAX)
        return fail(error, SARD_INVALID_MODEL, "n_targets is %" PRId64 ", but must be positive",
                    trees->target_count);
    if (node_count >= INT32_MAX || most_votes >= INT32_MAX)
        return fail(error, SARD_UNSUPPORTED, "the trees have more than 2^31 nodes or weights");
    trees->node_count = node_count;
    trees->vote_count = 1;
    size_t padded_trees = (size_t)round_up(most_trees, FOREST_LANES);
    trees->nodes = arena_array(memory, (size_t)node_count + 1, sizeof(tree_node));
    trees->branches = arena_array(memory, (size_t)node_count + 1, sizeof(branch));
    trees->votes = arena_array(memory, (size_t)most_votes + 1, sizeof(vote));
    trees->roots = arena_array(memory, padded_trees, sizeof(uint32_t));
    trees->depths = arena_array(memory, padded_trees / FOREST_LANES, sizeof(uint32_t));
    if (!trees->nodes || !trees->branches || !trees->votes || !trees->roots || !trees->depths)
        return fail_memory(error);
    for (uint32_t i = 0; i <= node_count; i++) {
        trees->nodes[i].next[0] = trees->nodes[i].next[1] = i;
        trees->branches[i].mode = BRANCH_NONE;
    }
    return SARD_OK;
}

/* The largest float below the threshold, or at it unless `is_strict`. NaN when there is none. */
static float limit_of(double threshold, bool is_strict) {
    float limit = (float)threshold;
    if (limit < threshold || (limit == threshold && !is_strict))
        return limit;
    return limit == -INFINITY ? NAN : nextafterf(limit, -INFINITY);
}

sard_status forest_set_branch(forest *trees, int64_t index, branch test, int64_t feature,
                              int64_t if_true, int64_t if_false, sard_error *error) {
    if (feature < 0 || feature >= INT32_MAX)
        return fail(error, SARD_INVALID_MODEL, "node %" PRId64 " reads feature %" PRId64, index,
                    feature);
    trees->feature_count = max_i64(trees->feature_count, feature + 1);
    trees->branches[index] = test;
    tree_node *step = &trees->nodes[index];
    bool is_flipped = test.mode == BRANCH_GT || test.mode == BRANCH_GTE;
    step->next[is_flipped] = (uint32_t)if_true;
    step->next[!is_flipped] = (uint32_t)if_false;
    step->feature = (uint32_t)feature;
    if (test.mode >= BRANCH_EQ) {
        trees->has_equalities = true;
        return SARD_OK;
    }
    step->limit = is_flipped && isnan(test.threshold)
                      ? INFINITY
                      : limit_of(test.threshold, test.mode == BRANCH_LT || test.mode == BRANCH_GTE);
    if (test.takes_missing != is_flipped) {
        step->feature |= MISSING_GOES_FIRST;
        trees->has_missing_first = true;
    }
    return SARD_OK;
}

sard_status forest_add_vote(forest *trees, int64_t index, int64_t target, double weight,
                            sard_error *error) {
    if (target < 0 || target >= trees->target_count)
        return fail(error, SARD_INVALID_MODEL,
                    "a leaf has a weight for target %" PRId64 ", but there are %" PRId64, target,
                    trees->target_count);
    bool adds_nothing = weight == 0 && trees->aggregate <= AGGREGATE_SUM;
    if (trees->branches[index].mode == BRANCH_NONE && !adds_nothing) {
        trees->votes[trees->vote_count] = (vote){
            .weight = weight, .target = (uint32_t)target, .next = trees->nodes[index].first_vote};
        trees->nodes[index].first_vote = (uint32_t)trees->vote_count++;
    }
    return SARD_OK;
}

enum {
    UNSEEN = 0,
    ON_PATH = -1
};

/* Sets the height, in nodes, of all that `root` leads to. Returns false on a cycle. */
static bool measure(const forest *trees, uint32_t root, int32_t *heights, uint32_t *path) {
    int64_t length = 0;
    if (heights[root] == UNSEEN)
        path[length++] = root;
    while (length > 0) {
        uint32_t at = path[length - 1];
        if (trees->branches[at].mode == BRANCH_NONE) {
            heights[path[--length]] = 1;
            continue;
        }
        const uint32_t *next = trees->nodes[at].next;
        heights[at] = ON_PATH;
        if (heights[next[0]] == ON_PATH || heights[next[1]] == ON_PATH)
            return false;
        if (heights[next[0]] == UNSEEN || heights[next[1]] == UNSEEN)
            path[length++] = next[heights[next[0]] != UNSEEN];
        else
            heights[path[--length]] = 1 + (int32_t)max_i64(heights[next[0]], heights[next[1]]);
    }
    return true;
}

sard_status forest_finish(forest *trees, arena *memory, sard_error *error) {
    size_t count = (size_t)trees->node_count;
    int32_t *heights = memory_allocate_zeroed(memory->account, 2 * count * sizeof *heights);
    if (!heights)
        return fail_memory(error);
    int64_t tree = 0;
    for (; tree < trees->tree_count; tree++) {
        if (!measure(trees, trees->roots[tree], heights, (uint32_t *)heights + count))
            break;
        uint32_t *depth = &trees->depths[tree / FOREST_LANES];
        *depth = (uint32_t)max_i64(*depth, heights[trees->roots[tree]] - 1);
    }
    memory_free(heights);
    if (tree < trees->tree_count)
        return fail(error, SARD_INVALID_MODEL, "tree %" PRId64 " has a cycle", tree);
    for (; tree % FOREST_LANES != 0; tree++)
        trees->roots[tree] = (uint32_t)trees->node_count;
    return SARD_OK;
}
