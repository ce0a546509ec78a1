#include "session/verify/checkpoints.h"

#include "cpu/cpu.h"
#include "ops/core/registry.h"
#include "ops/core/resolve.h"
#include "session/verify/probe.h"

#include <math.h>
#include <string.h>

/* The error of one node that rounds its factors to 8 bits. */
#define APPROXIMATE_TOLERANCE 0x1p-5
/* The plain kernels round to 16 bits after every node, and the fast path far less often. */
#define FLOAT16_TOLERANCE 0x1p-7
#define BFLOAT16_TOLERANCE 0x1p-4
/* A subgraph's values cannot be outputs, so its quantisation steps do spread. */
#define SUBGRAPH_TOLERANCE 0x1p-3
/* The tolerance is a share of a value's range, which a byte divides into this many steps. */
#define STEPS_IN_RANGE 256
/* Where the unrounded value cannot be seen, at most one element in this many is near a tie. */
#define ELEMENTS_FOR_A_TIE 16

static bool is_quantizer(const node *n) {
    return strcmp(n->op_type, "QuantizeLinear") == 0 || strcmp(n->op_type, "QGemm") == 0 ||
           strncmp(n->op_type, "QLinear", 7) == 0;
}

static bool is_dynamic_quantizer(const node *n) {
    return strncmp(n->op_type, "DynamicQuantize", 15) == 0;
}

static int64_t integer_attribute(const node *n, const char *name) {
    const attribute *given = node_attribute(n, name);
    return given && given->kind == ATTRIBUTE_INT ? given->integer : 0;
}

/* Whether a small change of an input can change the result by much. */
static bool is_discontinuous(const node *n) {
    static const char *const names[] = {"ArgMax",  "ArgMin", "Binarizer",         "Ceil",
                                        "Equal",   "Floor",  "Greater",           "GreaterOrEqual",
                                        "Hardmax", "Less",   "LessOrEqual",       "Mod",
                                        "MoE",     "QMoE",   "NonMaxSuppression", "Round",
                                        "Shrink",  "Sign",   "ThresholdedRelu",   "TopK"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(n->op_type, names[i]) == 0)
            return true;
    int64_t to = strcmp(n->op_type, "Cast") == 0 ? integer_attribute(n, "to") : 0;
    return (type_is_valid(to) &&
            type_in((sard_type)to, TYPES_INTEGER | TYPES_PACKED | TYPES_FLOAT8)) ||
           (strcmp(n->op_type, "MaxPool") == 0 && n->output_count > 1) ||
           strncmp(n->op_type, "TreeEnsemble", 12) == 0 || is_dynamic_quantizer(n);
}

/* Counts a value that may be a checkpoint, and lists it unless the list has no items yet. */
static void add_candidate(checkpoint_list *list, value **values, checkpoint_kind kind, value *v) {
    if (!v || (!v->producer && kind != CHECKPOINT_ROWS))
        return;
    if (list->items) {
        list->items[list->count] = (checkpoint){
            .kind = kind, .name = v->name, .position = v->producer ? v->producer->position : -1};
        values[list->count] = v;
    }
    list->count++;
}

static void find_candidates(const graph *g, const table *roundings, checkpoint_list *list,
                            value **values) {
    list->count = 0;
    for (const node *n = g->first; n; n = n->next) {
        for (int i = 0, count = is_discontinuous(n) ? n->input_count : 0; i < count; i++)
            add_candidate(list, values, CHECKPOINT_INPUT, n->inputs[i]);
        input_rounding rounding = node_input_rounding(roundings, n);
        if (rounding == ROUNDING_KNOWN)
            add_candidate(list, values, CHECKPOINT_ROWS, n->inputs[0]);
        else if (n->output_count > 0 && rounding == ROUNDING_UNKNOWN)
            add_candidate(list, values, CHECKPOINT_APPROXIMATE, n->outputs[0]);
        else if (n->output_count > 0 && is_quantizer(n))
            add_candidate(list, values, CHECKPOINT_QUANTIZED, n->outputs[0]);
    }
}

static double find_least_tolerance(const module *unit, const table *roundings) {
    const provider *cpu;
    bool rounds = cpu_provider_open(&cpu, NULL) == SARD_OK && cpu_rounds_to_bfloat16(cpu, unit);
    double least = rounds ? BFLOAT16_TOLERANCE : 0;
    for (const graph *g = unit->graphs; g; g = g->next_in_module) {
        for (const node *n = g->first; n; n = n->next) {
            sard_type type = n->output_count > 0 ? n->outputs[0]->facts.type : SARD_TYPE_UNKNOWN;
            if (type_in(type, TYPES_HALF))
                least = fmax(least, type == SARD_FLOAT16 ? FLOAT16_TOLERANCE : BFLOAT16_TOLERANCE);
            if (g != unit->main && (is_quantizer(n) || is_dynamic_quantizer(n) ||
                                    node_input_rounding(roundings, n) != ROUNDING_NONE))
                least = SUBGRAPH_TOLERANCE;
        }
    }
    return least;
}

/* Integers that are computed exactly, and quantised weights, need no checkpoint. */
static bool can_round(const checkpoint *point, const value *v) {
    if ((!v->producer && point->kind != CHECKPOINT_ROWS) || v->facts.kind != SARD_KIND_TENSOR ||
        v->facts.data)
        return false;
    if (point->kind == CHECKPOINT_QUANTIZED)
        return !is_quantizer(v->producer) || !v->producer->inputs[0]->is_constant;
    return type_is_float(v->facts.type);
}

/* Resolving may replace values, so the candidates are outputs meanwhile. Those that stay are left
 * in `values`, and the outputs are as before. */
static sard_status choose(module *unit, checkpoint_list *list, value **values, sard_error *error) {
    graph *g = unit->main;
    int first = g->results->input_count;
    if (!node_resize_inputs(g->results, first + (int)list->count))
        return fail_memory(error);
    for (size_t i = 0; i < list->count; i++)
        node_set_input(g->results, first + (int)i, values[i]);
    TRY(graph_resolve(g, error));
    bool *is_taken = arena_array(&unit->memory, (size_t)g->value_count, sizeof *is_taken);
    if (!is_taken)
        return fail_memory(error);
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        value *v = g->results->inputs[first + (int)i];
        if (is_taken[v->id] || !can_round(&list->items[i], v))
            continue;
        is_taken[v->id] = true;
        list->items[kept] = list->items[i];
        list->items[kept].output = (size_t)first + kept;
        values[kept++] = v;
    }
    list->count = kept;
    return node_resize_inputs(g->results, first) ? SARD_OK : fail_memory(error);
}

/* Returns the input of a QuantizeLinear that has one constant scale, or NULL. */
static value *unrounded_value(const value *v, double *scale) {
    const node *n = v->producer;
    if (n->op != &op_quantize_linear || !n->inputs[1]->facts.data ||
        facts_count(&n->inputs[1]->facts) != 1 || !type_in(n->inputs[0]->facts.type, TYPE(FLOAT32)))
        return NULL;
    *scale = element_float64(n->inputs[1]->facts.type, n->inputs[1]->facts.data, 0);
    return n->inputs[0];
}

sard_status checkpoints_insert(module *unit, const table *roundings, tensor *const *fast_outputs,
                               size_t fast_count, checkpoint_list *result, sard_error *error) {
    *result = (checkpoint_list){0};
    find_candidates(unit->main, roundings, result, NULL);
    size_t most = result->count;
    value **values = arena_array(&unit->memory, 2 * most, sizeof(value *));
    if (!values || !(result->items = arena_array(&unit->memory, most, sizeof *result->items)))
        return fail_memory(error);
    find_candidates(unit->main, roundings, result, values);
    TRY(choose(unit, result, values, error));
    result->least_tolerance = find_least_tolerance(unit, roundings);
    size_t count = result->count;
    if (fast_outputs && unit->output_count + count != fast_count)
        return fail(error, SARD_IO_ERROR, "the model changed while it was being verified");
    for (size_t i = 0; fast_outputs && i < result->count; i++) {
        checkpoint *point = &result->items[i];
        tensor contents = tensor_share(fast_outputs[point->output]);
        value *from_fast = graph_add_constant(unit->main, point->name, &contents);
        if (!from_fast)
            return fail_memory(error);
        TRY(rounded_inputs_feed(roundings, unit->main, values[i], from_fast, error));
        value_replace(values[i], from_fast);
        if (point->kind == CHECKPOINT_QUANTIZED &&
            (values[count] = unrounded_value(values[i], &point->scale)))
            point->unrounded_output = unit->output_count + count++;
    }
    return probe_add_outputs(unit, values, count, error);
}

static bool is_near_tie(const checkpoint *point, const tensor *unrounded, int64_t index,
                        double tolerance) {
    double steps = ((const float *)unrounded->data)[index] / point->scale;
    return fabs(steps - floor(steps) - 0.5) <= tolerance * STEPS_IN_RANGE;
}

static difference measure_steps(const checkpoint *point, const tensor *fast, const tensor *plain,
                                const tensor *unrounded, double tolerance) {
    difference found = difference_measure(fast, plain, tolerance);
    if (!found.diverges || fast->type != plain->type || !tensor_same_shape(fast, plain) ||
        type_is_float(plain->type))
        return found;
    int64_t count = tensor_count(plain), step_count = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t got = element_int64(fast->type, fast->data, i);
        int64_t wanted = element_int64(plain->type, plain->data, i);
        if (got == wanted)
            continue;
        if (got - wanted > 1 || wanted - got > 1)
            return found;
        if (unrounded && !is_near_tie(point, unrounded, i, tolerance)) {
            number_format(found.detail, sizeof found.detail,
                          "element %" PRId64 " is %" PRId64 ", not %" PRId64 ", far from a tie", i,
                          got, wanted);
            return found;
        }
        step_count++;
    }
    found.diverges = !unrounded && step_count > 1 + count / ELEMENTS_FOR_A_TIE;
    return found;
}

difference checkpoint_measure(const checkpoint *point, tensor *const *fast_outputs,
                              tensor *const *plain_outputs, double tolerance) {
    const tensor *fast = fast_outputs[point->output], *plain = plain_outputs[point->output];
    if (point->kind == CHECKPOINT_QUANTIZED)
        return measure_steps(
            point, fast, plain,
            point->unrounded_output ? plain_outputs[point->unrounded_output] : NULL, tolerance);
    if (point->kind == CHECKPOINT_APPROXIMATE)
        return difference_measure(fast, plain, fmax(tolerance, APPROXIMATE_TOLERANCE));
    return difference_measure_closely(fast, plain, tolerance, point->kind == CHECKPOINT_ROWS);
}
