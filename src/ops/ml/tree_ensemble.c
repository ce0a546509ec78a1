/* TreeEnsemble, which lists branches and leaves apart. In the forest, the leaves come last. */
#include "ops/ml/forest.h"

#include <math.h>

typedef struct ensemble_parameters {
    int_list tree_roots, nodes_featureids, nodes_missing_value_tracks_true, leaf_targetids;
    int_list nodes_truenodeids, nodes_trueleafs, nodes_falsenodeids, nodes_falseleafs;
    const tensor *nodes_modes, *nodes_splits, *leaf_weights, *membership_values;
    int64_t aggregate_function, post_transform, n_targets;
    forest trees;
} ensemble_parameters;

static const attribute_rule ensemble_attributes[] = {
    RULE(ensemble_parameters, aggregate_function, INT, .integer = AGGREGATE_SUM),
    RULE(ensemble_parameters, leaf_targetids, INTS, .is_required = true),
    RULE(ensemble_parameters, leaf_weights, TENSOR, .is_required = true),
    RULE(ensemble_parameters, membership_values, TENSOR),
    RULE(ensemble_parameters, n_targets, INT, .is_required = true),
    RULE(ensemble_parameters, nodes_falseleafs, INTS, .is_required = true),
    RULE(ensemble_parameters, nodes_falsenodeids, INTS, .is_required = true),
    RULE(ensemble_parameters, nodes_featureids, INTS, .is_required = true),
    RULE(ensemble_parameters, nodes_missing_value_tracks_true, INTS),
    RULE(ensemble_parameters, nodes_modes, TENSOR, .is_required = true),
    RULE(ensemble_parameters, nodes_splits, TENSOR, .is_required = true),
    RULE(ensemble_parameters, nodes_trueleafs, INTS, .is_required = true),
    RULE(ensemble_parameters, nodes_truenodeids, INTS, .is_required = true),
    RULE(ensemble_parameters, post_transform, INT),
    RULE(ensemble_parameters, tree_roots, INTS, .is_required = true),
    {0},
};

static bool holds_numbers(const tensor *t, int64_t count) {
    return type_in(t->type, TYPES_NUMERIC) && tensor_count(t) == count;
}

static sard_status check_lists(const ensemble_parameters *given, sard_error *error) {
    int64_t count = given->nodes_featureids.count;
    int64_t missing = given->nodes_missing_value_tracks_true.count;
    if (given->nodes_truenodeids.count != count || given->nodes_trueleafs.count != count ||
        given->nodes_falsenodeids.count != count || given->nodes_falseleafs.count != count ||
        !holds_numbers(given->nodes_modes, count) || !holds_numbers(given->nodes_splits, count) ||
        (missing != 0 && missing != count))
        return fail(error, SARD_INVALID_MODEL, "the nodes_ attributes differ in length");
    if (!holds_numbers(given->leaf_weights, given->leaf_targetids.count))
        return fail(error, SARD_INVALID_MODEL, "the leaf_ attributes differ in length");
    if (given->membership_values && !type_in(given->membership_values->type, TYPES_NUMERIC))
        return fail(error, SARD_INVALID_MODEL, "membership_values must hold numbers");
    if (given->aggregate_function < 0 || given->aggregate_function > AGGREGATE_MAX ||
        given->post_transform < 0 || given->post_transform > TRANSFORM_PROBIT)
        return fail(error, SARD_INVALID_MODEL, "aggregate_function or post_transform is unknown");
    return SARD_OK;
}

/* The forest's index of a branch or leaf; -1 when there is none. */
static int64_t place_of(const ensemble_parameters *given, int64_t id, bool is_leaf) {
    int64_t branches = given->nodes_featureids.count;
    if (id < 0 || id >= (is_leaf ? given->leaf_targetids.count : branches))
        return -1;
    return is_leaf ? branches + id : id;
}

static sard_status add_branches(ensemble_parameters *given, arena *memory, sard_error *error) {
    column sets = column_of_tensor(given->membership_values);
    double *members = arena_array(memory, (size_t)sets.count + 1, sizeof *members);
    if (!members)
        return fail_memory(error);
    if (sets.count)
        elements_read_float64(sets.type, sets.data, 0, sets.count, members);
    members[sets.count] = NAN;
    int_list missing = given->nodes_missing_value_tracks_true;
    for (int64_t i = 0, member = 0; i < given->nodes_featureids.count; i++) {
        int64_t mode = element_int64(given->nodes_modes->type, given->nodes_modes->data, i);
        int64_t if_true =
            place_of(given, given->nodes_truenodeids.items[i], given->nodes_trueleafs.items[i]);
        int64_t if_false =
            place_of(given, given->nodes_falsenodeids.items[i], given->nodes_falseleafs.items[i]);
        if (if_true < 0 || if_false < 0)
            return fail(error, SARD_INVALID_MODEL, "node %" PRId64 " leads nowhere", i);
        if (mode < 0 || mode > BRANCH_MEMBER || (mode == BRANCH_MEMBER && member >= sets.count))
            return fail(error, SARD_INVALID_MODEL,
                        "node %" PRId64 " has an unknown mode, or no membership values", i);
        branch test = {.mode = (uint8_t)mode, .takes_missing = missing.count && missing.items[i]};
        test.threshold = element_float64(given->nodes_splits->type, given->nodes_splits->data, i);
        if (mode == BRANCH_MEMBER)
            for (test.members = members + member; !isnan(members[member++]);) {
            }
        TRY(forest_set_branch(&given->trees, i, test, given->nodes_featureids.items[i], if_true,
                              if_false, error));
    }
    return SARD_OK;
}

static sard_status ensemble_setup(const node *n, void *parameters, arena *memory,
                                  sard_error *error) {
    (void)n;
    ensemble_parameters *given = parameters;
    forest *trees = &given->trees;
    TRY(check_lists(given, error));
    int64_t branches = given->nodes_featureids.count, leaves = given->leaf_targetids.count;
    trees->target_count = given->n_targets;
    trees->aggregate = (int)given->aggregate_function;
    TRY(forest_start(trees, branches + leaves, leaves, given->tree_roots.count, memory, error));
    TRY(add_branches(given, memory, error));
    for (int64_t i = 0; i < leaves; i++)
        TRY(forest_add_vote(
            trees, branches + i, given->leaf_targetids.items[i],
            element_float64(given->leaf_weights->type, given->leaf_weights->data, i), error));
    for (int64_t i = 0; i < given->tree_roots.count; i++) {
        int64_t root = place_of(given, given->tree_roots.items[i], false);
        if (root < 0)
            return fail(error, SARD_INVALID_MODEL, "the root of tree %" PRId64 " is no node", i);
        trees->roots[trees->tree_count++] = (uint32_t)root;
    }
    return forest_finish(trees, memory, error);
}

static sard_status ensemble_infer(const op_call *call) {
    return forest_infer(call, &((const ensemble_parameters *)call->parameters)->trees, NULL);
}

static int64_t count_votes(const void *parameters, double *scores) {
    const ensemble_parameters *given = parameters;
    scores_transform(scores, given->n_targets, (int)given->post_transform);
    return 0;
}

static sard_status ensemble_compute(const op_call *call) {
    return forest_compute(call, &((const ensemble_parameters *)call->parameters)->trees, NULL,
                          count_votes);
}

const op_definition op_tree_ensemble = {
    .name = "TreeEnsemble",
    ML_UNARY_FIELDS,
    .since = 5,
    .input_types = {TYPE(FLOAT16) | TYPE(FLOAT32) | TYPE(FLOAT64)},
    .flags = OP_ANY_RANK,
    .rows = ROWS_SAMPLES,
    .attributes = ensemble_attributes,
    .setup = ensemble_setup,
    .infer = ensemble_infer,
    .work = op_work_unbounded,
    .compute = ensemble_compute,
};
