/* Applies the caller's initializers and sizes of axes. external.c looks for the data files. */
#include "onnx/importer.h"

#include "base/text.h"

#include <string.h>

static const given_initializer *find_given(const importer *in, const char *name) {
    const model_overrides *overrides = in->options->overrides;
    return overrides ? table_find(&overrides->initializers_by_name, name, strlen(name)) : NULL;
}

static sard_status check_given(importer *in, const given_initializer *given, const tensor *own) {
    const tensor *contents = &given->contents;
    if (contents->type != own->type || (given->is_external && !tensor_same_shape(contents, own)))
        return fail(in->error, SARD_INVALID_ARGUMENT,
                    "the initializer '%.200s' is given as %s of shape %s, but the model has it as "
                    "%s of shape %s",
                    given->name, sard_type_name(contents->type), SHAPE_OF(contents),
                    sard_type_name(own->type), SHAPE_OF(own));
    return SARD_OK;
}

sard_status replace_constant(importer *in, value *constant) {
    const given_initializer *given = find_given(in, constant->name);
    if (!given)
        return SARD_OK;
    tensor *facts = &constant->facts;
    TRY(check_given(in, given, facts));
    if (!table_put(&in->replaced, given->name, strlen(given->name), constant))
        return fail_memory(in->error);
    tensor_release(facts);
    constant->stored = (file_range){0};
    TRY(tensor_clone(facts, &given->contents, in->unit->memory.account, in->error));
    /* The bytes of a module's strings last as long as it does, unlike a constant's buffer. */
    sard_string *strings = facts->data;
    for (int64_t i = 0; facts->type == SARD_STRING && i < tensor_count(facts); i++)
        TRY(keep_text(in, (span){(const unsigned char *)strings[i].data, strings[i].length},
                      &strings[i].data));
    return SARD_OK;
}

sard_status read_initializer(importer *in, span message, bool is_sparse, graph *g, const char *name,
                             value **result) {
    if (is_sparse || !find_given(in, name)) {
        TRY(read_constant(in, message, is_sparse, g, name, result));
    } else {
        tensor declared;
        TRY(read_tensor_header(in, message, &declared));
        if (!(*result = graph_add_constant(g, name, &declared)))
            return fail_memory(in->error);
    }
    return replace_constant(in, *result);
}

sard_status check_replaced(const importer *in) {
    const model_overrides *overrides = in->options->overrides;
    for (const given_initializer *given = overrides ? overrides->initializers : NULL; given;
         given = given->next)
        if (given->is_external && !table_find(&in->replaced, given->name, strlen(given->name)))
            return fail(in->error, SARD_INVALID_ARGUMENT,
                        "the model has no initializer named '%.200s' to replace", given->name);
    return SARD_OK;
}

static const fixed_axis *find_fixed(const fixed_axis *axis, span label, bool is_denotation) {
    for (; axis && label.size > 0; axis = axis->next)
        if (axis->is_denotation == is_denotation &&
            (is_denotation ? word_matches(axis->label, (const char *)label.data, label.size)
                           : span_equals(label, axis->label)))
            return axis;
    return NULL;
}

static sard_status fix_axis(importer *in, const fixed_axis *fixed, const char *input, int axis,
                            int64_t *size) {
    if (!fixed)
        return SARD_OK;
    if (*size >= 0 && *size != fixed->size)
        return fail(in->error, SARD_INVALID_ARGUMENT,
                    "'%.200s' cannot be fixed at %" PRId64 ": axis %d of input '%.200s' already "
                    "has the size %" PRId64,
                    fixed->label, fixed->size, axis, input, *size);
    *size = fixed->size;
    return SARD_OK;
}

sard_status fix_axes(importer *in, span value_info, sard_port *port) {
    const fixed_axis *fixed = in->options->overrides ? in->options->overrides->axes : NULL;
    if (!fixed || port->rank <= 0)
        return SARD_OK;
    span type = find_bytes(in, value_info, VALUE_INFO_TYPE);
    if (port->is_optional)
        type = find_bytes(in, find_bytes(in, type, DECLARED_OPTIONAL), DECLARED_ELEMENT);
    span shape = find_bytes(in, find_bytes(in, type, DECLARED_TENSOR), DECLARED_SHAPE);
    /* read_port made both arrays for this port alone. */
    int64_t *sizes = (int64_t *)port->shape;
    const char **names = (const char **)port->axis_names;
    int axis = 0;
    EACH_NUMBERED(field, shape, DECLARED_AXIS) {
        if (axis == port->rank)
            continue;
        span name = find_bytes(in, field.bytes, DECLARED_AXIS_NAME),
             denotation = find_bytes(in, field.bytes, DECLARED_AXIS_DENOTATION);
        TRY(fix_axis(in, find_fixed(fixed, name, false), port->name, axis, &sizes[axis]));
        TRY(fix_axis(in, find_fixed(fixed, denotation, true), port->name, axis, &sizes[axis]));
        if (sizes[axis] >= 0)
            names[axis] = NULL;
        axis++;
    }
    return SARD_OK;
}
