#include "quantize/quantize.h"

#include "base/log.h"
#include "quantize/activations.h"
#include "quantize/weights.h"

/* The branches of an If often hold the same weights, which the file must still hold only once. */
typedef struct converted {
    struct identity {
        const void *source; /* a file, or memory */
        size_t offset;
        int64_t channel_axis, shape[MAX_RANK];
    } key;
    converted_weights form;
} converted;

typedef struct conversion {
    precision wanted;
    const calibration *seen;
    table done;
    int count;
    sard_error *error;
} conversion;

static struct identity identify(const value *weights, weight_axes axes) {
    const file *source = weights->stored.source;
    struct identity key = {.source = source ? source : weights->facts.data,
                           .offset = weights->stored.offset,
                           .channel_axis = axes.channel};
    for (int axis = 0; axis < weights->facts.rank; axis++)
        key.shape[axis] = weights->facts.shape[axis];
    return key;
}

static sard_status convert_weights(conversion *c, builder *b, value *weights, weight_axes axes,
                                   converted_weights *form) {
    static const sard_type types[] = {[PRECISION_FP16] = SARD_FLOAT16,
                                      [PRECISION_BF16] = SARD_BFLOAT16,
                                      [PRECISION_FP8] = SARD_FLOAT8_E4M3FN,
                                      [PRECISION_INT8] = SARD_INT8,
                                      [PRECISION_INT4] = SARD_INT4};
    module *unit = b->owner->module;
    struct identity key = identify(weights, axes);
    const converted *earlier = table_find(&c->done, &key, sizeof key);
    if (earlier) {
        *form = earlier->form;
        bool has_failed =
            form->codes &&
            (!(form->codes = graph_share_constant(b->owner, form->codes)) ||
             (form->scales && !(form->scales = graph_share_constant(b->owner, form->scales))));
        return has_failed ? fail_memory(c->error) : SARD_OK;
    }
    TRY(value_load(unit, weights, c->error));
    TRY(weights_convert(b, &weights->facts, axes, types[c->wanted], NULL, form));
    if (!form->codes && c->wanted == PRECISION_INT4)
        TRY(weights_convert(b, &weights->facts, axes, SARD_INT8, NULL, form));
    value_unload(weights);
    if (!form->codes)
        log_message(SARD_LOG_INFO, "'%s' stays float32: it would overflow or lose too much",
                    weights->name);
    converted *kept = arena_copy(&unit->memory, &(converted){key, *form}, sizeof *kept);
    return kept && table_put(&c->done, &kept->key, sizeof key, kept) ? SARD_OK
                                                                     : fail_memory(c->error);
}

/* Returns the value's earliest reader, or `results` if the value is an output of the graph. */
static node *first_reader(const graph *g, const value *v) {
    node *first = NULL;
    for (const use *entry = v->uses; entry; entry = entry->next) {
        if (entry->reader == g->results)
            return g->results;
        if (!first || entry->reader->position < first->position)
            first = entry->reader;
    }
    return first;
}

/* `firsts` keeps first_reader's answers, by value id. */
static sard_status convert_input(conversion *c, const node *n, int input, node **firsts) {
    weight_axes axes;
    if (!weight_axes_of(n, input, &axes))
        return SARD_OK;
    value *weights = n->inputs[input];
    if (!firsts[weights->id])
        firsts[weights->id] = first_reader(n->owner, weights);
    node *first = firsts[weights->id];
    if (first == n->owner->results)
        return SARD_OK;
    builder b = builder_before(first, c->error);
    b.name = weights->name;
    converted_weights form;
    TRY(convert_weights(c, &b, weights, axes, &form));
    if (!form.codes)
        return SARD_OK;
    value *wide = weights_to_float32(&b, &form);
    TRY(b.status);
    value_replace(weights, wide);
    c->count++;
    return SARD_OK;
}

static sard_status convert_graph(conversion *c, graph *g) {
    if (c->wanted == PRECISION_INT8)
        TRY(quantize_activations(g, c->seen, &c->count, c->error));
    graph_number_nodes(g);
    node **firsts = arena_array(&g->module->memory, (size_t)g->value_count, sizeof(node *));
    if (!firsts)
        return fail_memory(c->error);
    for (node *n = g->first; n; n = n->next) {
        for (int i = 0; i < n->input_count; i++)
            TRY(convert_input(c, n, i, firsts));
        for (int i = 0; node_subgraph(n, i); i++)
            TRY(convert_graph(c, node_subgraph(n, i)));
    }
    return SARD_OK;
}

sard_status quantize_module(module *unit, precision wanted, const calibration *seen,
                            sard_error *error) {
    if (wanted == PRECISION_FP32)
        return SARD_OK;
    conversion c = {
        .wanted = wanted, .seen = seen, .done = {.memory = &unit->memory}, .error = error};
    TRY(convert_graph(&c, unit->main));
    if (c.count == 0)
        log_message(SARD_LOG_WARNING, "the model has no float32 weights that can be converted");
    return SARD_OK;
}
