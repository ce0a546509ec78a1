#include "ops/core/builder.h"

#include "ops/core/resolve.h"

#include <string.h>

builder builder_before(node *n, sard_error *error) {
    return (builder){.owner = n->owner,
                     .before = n,
                     .name = n->name,
                     .origin_type = node_origin_type(n),
                     .error = error};
}

static bool add_attribute(node *n, attribute setting) {
    arena *memory = &n->owner->module->memory;
    if (setting.kind == ATTRIBUTE_INTS &&
        !(setting.integers.items = arena_copy(memory, setting.integers.items,
                                              (size_t)setting.integers.count * sizeof(int64_t))))
        return false;
    if (setting.kind == ATTRIBUTE_FLOATS &&
        !(setting.reals.items =
              arena_copy(memory, setting.reals.items, (size_t)setting.reals.count * sizeof(float))))
        return false;
    return node_set_attribute(n, setting);
}

static sard_status add_node(builder *b, const op_definition *op, value *const *inputs,
                            int input_count, const attribute *attributes, value **outputs,
                            int output_count) {
    node *n = graph_add_node(b->owner, b->before, b->name, input_count, output_count);
    if (!n)
        return fail_memory(b->error);
    n->op = op;
    n->op_type = op->name;
    n->origin_type = b->origin_type;
    n->domain = op->domain ? op->domain : "";
    n->opset = op->domain ? (op->since ? op->since : 1) : OPSET_NEWEST;
    for (int i = 0; i < input_count; i++)
        node_set_input(n, i, inputs[i]);
    for (; attributes && attributes->name; attributes++)
        if (!add_attribute(n, *attributes))
            return fail_memory(b->error);

    /* An expansion replaces the node's outputs. A temporary reader of them ends up holding the
     * replacements. */
    node observer = {.owner = b->owner};
    if (!node_resize_inputs(&observer, output_count))
        return fail_memory(b->error);
    for (int i = 0; i < output_count; i++)
        node_set_input(&observer, i, n->outputs[i]);
    sard_status status = node_resolve(n, b->error);
    for (int i = 0; i < output_count; i++) {
        outputs[i] = status == SARD_OK ? observer.inputs[i] : NULL;
        node_set_input(&observer, i, NULL);
    }
    return status;
}

sard_status build_node(builder *b, const op_definition *op, value *const *inputs, int input_count,
                       const attribute *attributes, value **outputs, int output_count) {
    for (int i = 0; i < output_count; i++)
        outputs[i] = NULL;
    if (b->status == SARD_OK)
        b->status = add_node(b, op, inputs, input_count, attributes, outputs, output_count);
    return b->status;
}

value *build(builder *b, const op_definition *op, value *const *inputs, int input_count,
             const attribute *attributes) {
    value *output;
    build_node(b, op, inputs, input_count, attributes, &output, 1);
    return output;
}

value *build_constant(builder *b, sard_type type, int rank, const int64_t *shape,
                      const void *data) {
    if (b->status != SARD_OK)
        return NULL;
    tensor contents = {.type = type};
    tensor_set_shape(&contents, rank, shape);
    b->status = tensor_allocate(&contents, b->owner->module->memory.account, b->error);
    if (b->status != SARD_OK)
        return NULL;
    if (data)
        memcpy(contents.data, data, tensor_bytes(&contents));
    else
        memset(contents.data, 0, tensor_bytes(&contents));
    value *constant = graph_add_constant(b->owner, b->name, &contents);
    if (!constant)
        b->status = fail_memory(b->error);
    return constant;
}

value *build_scalar(builder *b, sard_type type, double number) {
    if (b->status == SARD_OK && !type_in(type, TYPES_REAL))
        b->status = fail(b->error, SARD_INVALID_MODEL, "a number is needed, but the type is %s",
                         sard_type_name(type));
    value *constant = build_constant(b, type, 0, NULL, NULL);
    if (constant)
        elements_write_float64(type, constant->facts.data, 0, 1, &number);
    return constant;
}

value *build_ints(builder *b, const int64_t *items, int64_t count) {
    return build_constant(b, SARD_INT64, 1, &count, items);
}

sard_status build_replace(builder *b, node *n, value *replacement) {
    if (b->status == SARD_OK) {
        if (b->before == n)
            b->before = n->next;
        value_replace(n->outputs[0], replacement);
        graph_remove_node(n);
    }
    return b->status;
}

sard_status build_input_from_attribute(builder *b, node *n, const char *name, int input) {
    const attribute *given = node_attribute(n, name);
    if (!given || b->status != SARD_OK)
        return b->status;
    tensor view = attribute_as_tensor(given);
    if (given->kind == ATTRIBUTE_TENSOR || !type_in(view.type, TYPES_NUMERIC))
        return b->status =
                   fail(b->error, SARD_INVALID_MODEL, "the attribute '%s' must hold numbers", name);
    value *constant = build_constant(b, view.type, view.rank, view.shape, view.data);
    TRY(b->status);
    if (input >= n->input_count && !node_resize_inputs(n, input + 1))
        return b->status = fail_memory(b->error);
    node_set_input(n, input, constant);
    node_remove_attribute(n, name);
    return SARD_OK;
}
