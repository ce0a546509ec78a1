#include "ops/control/scan_batches.h"

#include "ops/control/body.h"

/* Unlike `build`, this leaves the node unresolved, since nothing is known yet of the new body's
 * inputs. */
static node *append(builder *b, const char *op_type, value *const *inputs, int input_count,
                    int output_count) {
    if (b->status != SARD_OK)
        return NULL;
    node *n = graph_add_node(b->owner, NULL, b->name, input_count, output_count);
    if (!n) {
        b->status = fail_memory(b->error);
        return NULL;
    }
    n->op_type = op_type;
    n->origin_type = b->origin_type;
    n->opset = OPSET_NEWEST;
    for (int i = 0; i < input_count; i++)
        node_set_input(n, i, inputs[i]);
    return n;
}

static value *apply(builder *b, const char *op_type, value *const *inputs, int input_count) {
    node *n = append(b, op_type, inputs, input_count, 1);
    return n ? n->outputs[0] : NULL;
}

static value *list_of(builder *b, int64_t item) {
    return build_ints(b, &item, 1);
}

/* Pad's `pads` for one axis: zeros after a sample, up to the steps that `whole` has. */
static value *padding_after(builder *b, value *whole, value *sample) {
    value *missing = apply(
        b, "Sub", VALUES(apply(b, "Shape", VALUES(whole)), apply(b, "Shape", VALUES(sample))));
    value *steps = apply(b, "Gather", VALUES(missing, list_of(b, 0)));
    return apply(b, "Mul", VALUES(steps, build_ints(b, (const int64_t[]){0, 1}, 2)));
}

static sard_status fill_sample_graph(builder *b, const node *n, bool has_lengths, int scanned) {
    graph *g = b->owner;
    int count = own_input_count(n) - has_lengths;
    value **given = g->inputs + has_lengths;
    value **fed =
        arena_copy(&g->module->memory, given, (size_t)(n->input_count - has_lengths) * sizeof *fed);
    if (!fed)
        return fail_memory(b->error);
    value *zero = NULL, *pads = NULL;
    if (has_lengths) {
        zero = list_of(b, 0);
        value *end = apply(b, "Unsqueeze", VALUES(g->inputs[0], zero));
        for (int i = count - scanned; i < count; i++)
            fed[i] = apply(b, "Slice", VALUES(given[i], zero, end, zero));
        pads = padding_after(b, given[count - 1], fed[count - 1]);
    }
    node *inner = append(b, "Scan", fed, n->input_count - has_lengths, n->output_count);
    if (!inner)
        return b->status;
    inner->capture_count = n->capture_count;
    inner->attributes = n->attributes;
    inner->attribute_count = n->attribute_count;
    attribute *directions = node_attribute(inner, "directions");
    if (directions)
        directions->name = "scan_input_directions";
    for (int i = 0; i < n->output_count; i++) {
        value *y = inner->outputs[i];
        if (has_lengths && i >= count - scanned)
            y = apply(b, "Pad", VALUES(y, pads, NULL, zero));
        node_set_input(g->results, i, y);
    }
    return b->status;
}

sard_status scan_upgrade_batches(builder *b, node *n) {
    if (n->opset >= 9)
        return SARD_OK;
    const attribute *scanned = node_attribute(n, "num_scan_inputs");
    if (!scanned || scanned->kind != ATTRIBUTE_INT || scanned->integer < 1 ||
        scanned->integer >= own_input_count(n))
        return fail(b->error, SARD_INVALID_MODEL, "num_scan_inputs must be from 1 to %d",
                    own_input_count(n) - 1);
    bool has_lengths = n->inputs[0] != NULL;
    if (!has_lengths) {
        for (int i = 1; i < n->input_count; i++)
            node_set_input(n, i - 1, n->inputs[i]);
        node_resize_inputs(n, n->input_count - 1);
    }
    module *unit = n->owner->module;
    graph *sample = graph_create(unit, n->name, n->output_count);
    if (!sample ||
        !(sample->inputs = arena_array(&unit->memory, (size_t)n->input_count, sizeof(value *))))
        return fail_memory(b->error);
    for (; sample->input_count < n->input_count; sample->input_count++)
        if (!(sample->inputs[sample->input_count] = graph_add_value(sample, n->name)))
            return fail_memory(b->error);
    builder inside = {
        .owner = sample, .name = n->name, .origin_type = b->origin_type, .error = b->error};
    TRY(fill_sample_graph(&inside, n, has_lengths, (int)scanned->integer));

    n->attribute_count = 0;
    attribute body = {.name = "body", .kind = ATTRIBUTE_GRAPH, .graph = sample};
    if (!node_set_attribute(n, body) ||
        !node_set_attribute(n, (attribute)SET_INT("num_scan_inputs", own_input_count(n))))
        return fail_memory(b->error);
    return SARD_OK;
}
