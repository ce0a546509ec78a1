#include "inspect/page/graph_json.h"

#include "base/text.h"
#include "bench/timing.h"
#include "frontend/json_document.h"
#include "frontend/layout.h"

#include <stdlib.h>
#include <string.h>

enum {
    LONGEST_TEXT = 1000, /* in bytes */
    MOST_ITEMS = 64
};

#define ELLIPSIS "\xe2\x80\xa6"

/* Takes over both. If either is NULL, so is the result. */
static json_t *append(json_t *list, json_t *item) {
    if (json_array_append_new(list, item) == 0)
        return list;
    json_decref(list);
    return NULL;
}

static json_t *bytes_json(const char *data, size_t length) {
    if (length <= LONGEST_TEXT)
        return document_string(data, length);
    char start[LONGEST_TEXT + sizeof ELLIPSIS];
    size_t kept = LONGEST_TEXT;
    while (kept > LONGEST_TEXT - 3 && ((uint8_t)data[kept] & 0xc0) == 0x80)
        kept--;
    memcpy(start, data, kept);
    memcpy(start + kept, ELLIPSIS, sizeof ELLIPSIS);
    return document_string(start, kept + strlen(ELLIPSIS));
}

static json_t *text_json(const char *text) {
    return text ? bytes_json(text, strlen(text)) : json_null();
}

static json_t *type_json(sard_kind kind, sard_type type) {
    static const char *const kinds[] = {"", "sequence of ", "map to ", "absent "};
    if (kind == SARD_KIND_TENSOR && type == SARD_TYPE_UNKNOWN)
        return json_null();
    char name[64];
    snprintf(name, sizeof name, "%s%s", kinds[kind], sard_type_name(type));
    return json_string(name);
}

static json_t *shape_json(int rank, const int64_t *sizes, const char *const *axis_names) {
    json_t *list = rank < 0 ? json_null() : json_array();
    for (int axis = 0; axis < rank; axis++)
        list = append(list, sizes[axis] < 0 && axis_names ? text_json(axis_names[axis])
                                                          : json_integer(sizes[axis]));
    return list;
}

static json_t *item_json(sard_type type, const void *data, int64_t index) {
    if (type == SARD_STRING) {
        const sard_string *item = (const sard_string *)data + index;
        return bytes_json(item->data, item->length);
    }
    char digits[32];
    if (type_is_unsigned(type))
        snprintf(digits, sizeof digits, "%" PRIu64, (uint64_t)element_int64(type, data, index));
    else if (type_is_integer(type))
        snprintf(digits, sizeof digits, "%" PRId64, element_int64(type, data, index));
    else
        number_format(digits, sizeof digits, "%.7g", element_float64(type, data, index));
    return json_string(digits);
}

static json_t *items_json(const sard_tensor *contents) {
    if (!contents || type_is_complex(sard_tensor_type(contents)))
        return json_null();
    json_t *list = json_array();
    for (size_t i = 0; i < sard_tensor_count(contents) && i < MOST_ITEMS; i++)
        list = append(
            list, item_json(sard_tensor_type(contents), sard_tensor_data(contents), (int64_t)i));
    return list;
}

static json_t *value_json(const sard_value *value) {
    double bytes = sard_type_bits(value->type) / 8.0;
    for (int axis = 0; value->is_constant && axis < value->rank; axis++)
        bytes *= (double)value->shape[axis];
    // clang-format off
    return json_pack("{so so so so so}",
                     "name", text_json(value->name),
                     "type", type_json(value->kind, value->type),
                     "shape", shape_json(value->rank, value->shape, value->axis_names),
                     "bytes", value->is_constant ? json_real(bytes) : json_null(),
                     "items", items_json(value->contents));
    // clang-format on
}

static json_t *indices_json(const sard_value *const *values, size_t count) {
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        list = append(list, values[i] ? json_integer((json_int_t)values[i]->index) : json_null());
    return list;
}

static json_t *attribute_json(const sard_attribute *given, size_t runs) {
    const sard_tensor *contents = given->contents;
    int rank = contents ? sard_tensor_rank(contents) : -1;
    // clang-format off
    return json_pack("{so so so so so}",
                     "name", text_json(given->name),
                     "type", type_json(SARD_KIND_TENSOR, given->type),
                     "shape", shape_json(rank, contents ? sard_tensor_shape(contents) : NULL, NULL),
                     "items", items_json(contents),
                     "graph", given->subgraph ? graph_json(given->subgraph, runs) : json_null());
    // clang-format on
}

static json_t *node_json(const sard_node *node, size_t runs) {
    json_t *attributes = json_array();
    for (size_t i = 0; i < node->attribute_count; i++)
        attributes = append(attributes, attribute_json(node->attributes[i], runs));
    // clang-format off
    return json_pack("{so so so so so so so so so}",
                     "name", text_json(node->name),
                     "domain", text_json(node->domain),
                     "op", text_json(node->op_type),
                     "origin", text_json(node->source_op_type),
                     "problem", text_json(node->problem),
                     "step", node->step ? json_integer((json_int_t)node->step->index) : json_null(),
                     "inputs", indices_json(node->inputs, node->input_count),
                     "outputs", indices_json(node->outputs, node->output_count),
                     "attributes", attributes);
    // clang-format on
}

/* One interruption would make a short step the slowest, so this takes the median. */
static json_t *time_json(const sard_kernel_time *time, size_t runs) {
    timings each = {.milliseconds = calloc(runs, sizeof(double)), .count = runs};
    if (!each.milliseconds)
        return NULL;
    for (size_t run = 0; run < runs; run++)
        each.milliseconds[run] = 1e3 * time->seconds[run];
    timings_sort(&each);
    double seconds = timings_percentile(&each, 50) / 1e3;
    free(each.milliseconds);
    return json_pack("{ss ss sf sf sf}", "kernel", time->kernel, "provider", time->provider,
                     "seconds", seconds, "calls", (double)time->call_count / (double)runs, "flops",
                     time->flops / (double)runs);
}

static json_t *step_json(const sard_step *step, size_t runs) {
    json_t *times = json_array();
    for (size_t i = 0; i < step->time_count; i++)
        times = append(times, time_json(step->times[i], runs));
    // clang-format off
    return json_pack("{ss ss so so so so}",
                     "kernel", step->kernel,
                     "provider", step->provider,
                     "fallback", text_json(step->fallback),
                     "type", type_json(SARD_KIND_TENSOR, step->type),
                     "weights", type_json(SARD_KIND_TENSOR, step->weight_type),
                     "times", times);
    // clang-format on
}

json_t *graph_json(const sard_graph *graph, size_t runs) {
    json_t *values = json_array(), *outputs = json_array();
    json_t *nodes = json_array(), *steps = json_array();
    for (size_t i = 0; i < graph->value_count; i++)
        values = append(values, value_json(graph->values[i]));
    for (size_t i = 0; i < graph->output_count; i++)
        outputs = append(outputs, json_pack("{so sI}", "name", text_json(graph->output_names[i]),
                                            "value", (json_int_t)graph->outputs[i]->index));
    for (size_t i = 0; i < graph->node_count; i++)
        nodes = append(nodes, node_json(graph->nodes[i], runs));
    for (size_t i = 0; i < graph->step_count; i++)
        steps = append(steps, step_json(graph->steps[i], runs));
    return json_pack("{so so so so so}", "values", values, "inputs",
                     indices_json(graph->inputs, graph->input_count), "outputs", outputs, "nodes",
                     nodes, "steps", steps);
}
