/* TreeEnsembleClassifier and TreeEnsembleRegressor, which name each node by a tree and a number. */
#include "base/table.h"
#include "ops/ml/forest.h"

#include <string.h>

typedef struct tree_parameters {
    int_list nodes_treeids, nodes_nodeids, nodes_featureids, nodes_truenodeids, nodes_falsenodeids;
    int_list nodes_missing_value_tracks_true, classlabels_int64s;
    string_list nodes_modes, classlabels_strings;
    float_list nodes_values, base_values;
    const tensor *nodes_values_as_tensor, *base_values_as_tensor;
    /* The attributes that start with class_ or target_. */
    int_list vote_trees, vote_nodes, vote_targets;
    float_list vote_weights;
    const tensor *vote_weights_as_tensor;
    int64_t n_targets;
    int aggregate_function, post_transform;

    forest trees;
    column labels;
    double *base;
    int64_t base_count;
    /* Of two classes, the only one that has votes, or -1; and whether none is negative. */
    int64_t sole_class;
    bool is_probability;
} tree_parameters;

/* Finds a node by its two numbers. Exporters mostly number the trees, and each tree's nodes, in
 * order from 0. Any other numbers go into a table with open addressing. */
typedef struct node_finder {
    const tree_parameters *given;
    uint32_t *slots; /* a node's index plus 1; NULL if the numbers are in order */
    size_t mask;
} node_finder;

static uint32_t *slot_of(const node_finder *finder, int64_t tree, int64_t id) {
    for (size_t i = hash_secretly((const int64_t[]){tree, id}, 2 * sizeof(int64_t));; i++) {
        uint32_t *slot = &finder->slots[i & finder->mask];
        if (*slot == 0 || (finder->given->nodes_treeids.items[*slot - 1] == tree &&
                           finder->given->nodes_nodeids.items[*slot - 1] == id))
            return slot;
    }
}

static bool is_numbered_in_order(const tree_parameters *given) {
    const int64_t *trees = given->nodes_treeids.items, *ids = given->nodes_nodeids.items;
    for (int64_t i = 0, tree = -1, id = -1; i < given->nodes_treeids.count; i++) {
        tree += ids[i] == 0;
        id = ids[i] == 0 ? 0 : id + 1;
        if (trees[i] != tree || ids[i] != id)
            return false;
    }
    return true;
}

/* Returns -1 if there is no such node. */
static int64_t index_in_order(const forest *trees, int64_t tree, int64_t id) {
    if (tree < 0 || tree >= trees->tree_count)
        return -1;
    int64_t end = tree + 1 < trees->tree_count ? trees->roots[tree + 1] : trees->node_count;
    return id >= 0 && id < end - trees->roots[tree] ? trees->roots[tree] + id : -1;
}

static sard_status find_node(const node_finder *finder, int64_t tree, int64_t id, int64_t *index,
                             sard_error *error) {
    *index = finder->slots ? (int64_t)*slot_of(finder, tree, id) - 1
                           : index_in_order(&finder->given->trees, tree, id);
    if (*index < 0)
        return fail(error, SARD_INVALID_MODEL, "tree %" PRId64 " has no node %" PRId64, tree, id);
    return SARD_OK;
}

static sard_status read_mode(sard_string name, uint8_t *mode, sard_error *error) {
    static const char names[][14] = {"BRANCH_LEQ", "BRANCH_LT",  "BRANCH_GTE",          "BRANCH_GT",
                                     "BRANCH_EQ",  "BRANCH_NEQ", [BRANCH_NONE] = "LEAF"};
    for (*mode = 0; name.length > 0 && *mode < COUNT_OF(names); ++*mode)
        if (strlen(names[*mode]) == name.length &&
            memcmp(names[*mode], name.data, name.length) == 0)
            return SARD_OK;
    return fail(error, SARD_INVALID_MODEL, "the node mode '%.*s' is unknown",
                (int)min_i64((int64_t)name.length, 40), name.data);
}

static column numbers_of(float_list list, const tensor *as_tensor) {
    return column_or(column_of_floats(list), column_of_tensor(as_tensor));
}

static bool holds_numbers(column list, int64_t count) {
    return list.count == count && (count == 0 || type_in(list.type, TYPES_NUMERIC));
}

static sard_status add_nodes(tree_parameters *given, const node_finder *finder, sard_error *error) {
    forest *trees = &given->trees;
    column thresholds = numbers_of(given->nodes_values, given->nodes_values_as_tensor);
    int_list missing = given->nodes_missing_value_tracks_true;
    const int64_t *tree_ids = given->nodes_treeids.items;
    for (int64_t i = 0; finder->slots && i < trees->node_count; i++) {
        uint32_t *slot = slot_of(finder, tree_ids[i], given->nodes_nodeids.items[i]);
        if (*slot)
            return fail(error, SARD_INVALID_MODEL, "tree %" PRId64 " has node %" PRId64 " twice",
                        tree_ids[i], given->nodes_nodeids.items[i]);
        *slot = (uint32_t)i + 1;
    }
    for (int64_t i = 0; i < trees->node_count; i++)
        if (i == 0 || tree_ids[i] != tree_ids[i - 1])
            trees->roots[trees->tree_count++] = (uint32_t)i;
    for (int64_t i = 0; i < trees->node_count; i++) {
        branch test = {.threshold = element_float64(thresholds.type, thresholds.data, i),
                       .takes_missing = i < missing.count && missing.items[i]};
        TRY(read_mode(given->nodes_modes.items[i], &test.mode, error));
        if (test.mode == BRANCH_NONE)
            continue;
        int64_t if_true, if_false;
        TRY(find_node(finder, tree_ids[i], given->nodes_truenodeids.items[i], &if_true, error));
        TRY(find_node(finder, tree_ids[i], given->nodes_falsenodeids.items[i], &if_false, error));
        TRY(forest_set_branch(trees, i, test, given->nodes_featureids.items[i], if_true, if_false,
                              error));
    }
    return SARD_OK;
}

static sard_status add_votes(tree_parameters *given, const node_finder *finder, sard_error *error) {
    column weights = numbers_of(given->vote_weights, given->vote_weights_as_tensor);
    const int64_t *targets = given->vote_targets.items;
    given->sole_class = given->labels.count == 2 && weights.count ? targets[0] : -1;
    given->is_probability = true;
    for (int64_t i = 0; i < weights.count; i++) {
        int64_t leaf;
        double weight = element_float64(weights.type, weights.data, i);
        TRY(find_node(finder, given->vote_trees.items[i], given->vote_nodes.items[i], &leaf,
                      error));
        TRY(forest_add_vote(&given->trees, leaf, targets[i], weight, error));
        given->is_probability &= weight >= 0;
        if (targets[i] != given->sole_class)
            given->sole_class = -1;
    }
    return SARD_OK;
}

static sard_status check_lists(const tree_parameters *given, sard_error *error) {
    int64_t count = given->nodes_treeids.count, votes = given->vote_trees.count;
    if (given->nodes_nodeids.count != count || given->nodes_featureids.count != count ||
        given->nodes_truenodeids.count != count || given->nodes_falsenodeids.count != count ||
        given->nodes_modes.count != count ||
        !holds_numbers(numbers_of(given->nodes_values, given->nodes_values_as_tensor), count))
        return fail(error, SARD_INVALID_MODEL, "the nodes_ attributes differ in length");
    if (given->vote_nodes.count != votes || given->vote_targets.count != votes ||
        !holds_numbers(numbers_of(given->vote_weights, given->vote_weights_as_tensor), votes))
        return fail(error, SARD_INVALID_MODEL, "the lists of the leaves' weights differ in length");
    return SARD_OK;
}

static sard_status read_base(tree_parameters *given, arena *memory, sard_error *error) {
    column base = numbers_of(given->base_values, given->base_values_as_tensor);
    if (base.count == 0)
        return SARD_OK;
    if (!holds_numbers(base, min_i64(base.count, given->n_targets)))
        return fail(error, SARD_INVALID_MODEL, "base_values must be at most %" PRId64 " numbers",
                    given->n_targets);
    given->base_count = base.count;
    if (!(given->base = arena_array(memory, (size_t)base.count, sizeof(double))))
        return fail_memory(error);
    elements_read_float64(base.type, base.data, 0, base.count, given->base);
    return SARD_OK;
}

static sard_status regressor_setup(const node *n, void *parameters, arena *memory,
                                   sard_error *error) {
    (void)n;
    static const int aggregates[] = {AGGREGATE_SUM, AGGREGATE_AVERAGE, AGGREGATE_MIN,
                                     AGGREGATE_MAX};
    tree_parameters *given = parameters;
    TRY(check_lists(given, error));
    int64_t count = given->nodes_treeids.count, tree_count = 0, votes = given->vote_trees.count;
    for (int64_t i = 0; i < count; i++)
        tree_count += i == 0 || given->nodes_treeids.items[i] != given->nodes_treeids.items[i - 1];
    given->trees.target_count = given->n_targets;
    given->trees.aggregate = aggregates[given->aggregate_function];
    /* A random forest lists every class in every leaf, nearly all with a weight of zero. */
    for (int64_t i = 0; given->trees.aggregate <= AGGREGATE_SUM && i < given->vote_weights.count;
         i++)
        votes -= given->vote_weights.items[i] == 0;
    TRY(forest_start(&given->trees, count, votes, tree_count, memory, error));
    TRY(read_base(given, memory, error));

    node_finder finder = {.given = given, .mask = 1};
    while (finder.mask < 2 * (size_t)count)
        finder.mask = 2 * finder.mask + 1;
    if (!is_numbered_in_order(given) &&
        !(finder.slots =
              memory_allocate_zeroed(memory->account, (finder.mask + 1) * sizeof(uint32_t))))
        return fail_memory(error);
    sard_status status = add_nodes(given, &finder, error);
    if (status == SARD_OK)
        status = add_votes(given, &finder, error);
    memory_free(finder.slots);
    return status == SARD_OK ? forest_finish(&given->trees, memory, error) : status;
}

static sard_status classifier_setup(const node *n, void *parameters, arena *memory,
                                    sard_error *error) {
    tree_parameters *given = parameters;
    TRY(labels_choose(&given->labels, given->classlabels_int64s, given->classlabels_strings,
                      error));
    given->n_targets = given->labels.count;
    return regressor_setup(n, parameters, memory, error);
}

static sard_status trees_infer(const op_call *call) {
    const tree_parameters *given = call->parameters;
    return forest_infer(call, &given->trees, given->labels.count ? &given->labels : NULL);
}

static int64_t count_votes(const void *parameters, double *scores) {
    const tree_parameters *given = parameters;
    for (int64_t i = 0; i < given->base_count; i++)
        scores[i] += given->base[i];
    /* The label goes by the scores as the output holds them, so that a tie stays one. */
    for (int64_t i = 0; i < given->labels.count; i++)
        scores[i] = (float)scores[i];
    int64_t label = given->sole_class < 0
                        ? scores_best(scores, given->labels.count)
                        : scores[given->sole_class] >
                              scores_threshold(given->is_probability, given->post_transform);
    if (given->sole_class == 0)
        scores_from_one(scores, given->is_probability, given->post_transform);
    else
        scores_transform(scores, given->n_targets, given->post_transform);
    return label;
}

static sard_status trees_compute(const op_call *call) {
    const tree_parameters *given = call->parameters;
    return forest_compute(call, &given->trees, given->labels.count ? &given->labels : NULL,
                          count_votes);
}

#define TREE_RULES(prefix)                                                                         \
    RULE(tree_parameters, base_values, FLOATS),                                                    \
        RULE(tree_parameters, base_values_as_tensor, TENSOR),                                      \
        RULE(tree_parameters, nodes_falsenodeids, INTS),                                           \
        RULE(tree_parameters, nodes_featureids, INTS),                                             \
        RULE(tree_parameters, nodes_missing_value_tracks_true, INTS),                              \
        RULE(tree_parameters, nodes_modes, STRINGS), RULE(tree_parameters, nodes_nodeids, INTS),   \
        RULE(tree_parameters, nodes_treeids, INTS),                                                \
        RULE(tree_parameters, nodes_truenodeids, INTS),                                            \
        RULE(tree_parameters, nodes_values, FLOATS),                                               \
        RULE(tree_parameters, nodes_values_as_tensor, TENSOR),                                     \
        RULE(tree_parameters, post_transform, STRING, .choices = TRANSFORM_CHOICES),               \
        RULE_NAMED(prefix "_ids", tree_parameters, vote_targets, INTS, ),                          \
        RULE_NAMED(prefix "_nodeids", tree_parameters, vote_nodes, INTS, ),                        \
        RULE_NAMED(prefix "_treeids", tree_parameters, vote_trees, INTS, ),                        \
        RULE_NAMED(prefix "_weights", tree_parameters, vote_weights, FLOATS, ),                    \
        RULE_NAMED(prefix "_weights_as_tensor", tree_parameters, vote_weights_as_tensor, TENSOR, )

static const attribute_rule classifier_attributes[] = {
    TREE_RULES("class"),
    RULE(tree_parameters, classlabels_int64s, INTS),
    RULE(tree_parameters, classlabels_strings, STRINGS),
    {0},
};

const op_definition op_tree_ensemble_classifier = {
    .name = "TreeEnsembleClassifier",
    CLASSIFIER_FIELDS,
    .attributes = classifier_attributes,
    .setup = classifier_setup,
    .infer = trees_infer,
    .compute = trees_compute,
};

static const attribute_rule regressor_attributes[] = {
    TREE_RULES("target"),
    RULE(tree_parameters, aggregate_function, STRING, .choices = "SUM|AVERAGE|MIN|MAX"),
    RULE(tree_parameters, n_targets, INT, .integer = 1),
    {0},
};

const op_definition op_tree_ensemble_regressor = {
    .name = "TreeEnsembleRegressor",
    REGRESSOR_FIELDS,
    .attributes = regressor_attributes,
    .setup = regressor_setup,
    .infer = trees_infer,
    .compute = trees_compute,
};
