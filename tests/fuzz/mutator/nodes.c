/* Changes to nodes. The operators' own records say which attributes and choices exist. */
#include "mutator/mutator.h"
#include "ops/core/registry.h"

#include <string.h>

static const op_definition *operator_of(tree *model, const part *n) {
    return op_find(text_of(model, find_field(n, NODE_DOMAIN)),
                   text_of(model, find_field(n, NODE_OP_TYPE)));
}

static const op_definition *any_operator(tree *model) {
    size_t count = 1;
    while (all_operators[count])
        count++;
    return all_operators[draw(&model->state, count)];
}

span change_bytes(tree *model, span bytes) {
    size_t capacity = bytes.size + 16;
    uint8_t *copy = arena_allocate(&model->memory, capacity);
    if (bytes.size > 0)
        memcpy(copy, bytes.data, bytes.size);
    return (span){copy, LLVMFuzzerMutate(copy, bytes.size, capacity)};
}

static void change_value(tree *model, part *item) {
    if (item->type == WIRE_BYTES) {
        item->bytes = change_bytes(model, item->bytes);
    } else if (item->type == WIRE_FIXED32) {
        float real;
        memcpy(&real, &item->integer, sizeof real);
        real = (float)draw_real(&model->state, real);
        memcpy(&item->integer, &real, sizeof real);
    } else {
        item->integer = draw_integer(&model->state, item->integer);
    }
}

bool change_attribute(tree *model) {
    static const uint32_t holders[] = {SETTING_INT,  SETTING_FLOAT,  SETTING_STRING,
                                       SETTING_INTS, SETTING_FLOATS, SETTING_STRINGS};
    part *given = any_message(model, A_SETTING), *item = NULL;
    for (size_t i = 0; !item && i < COUNT_OF(holders); i++)
        item = any_field(model, given, holders[i]);
    if (!item)
        return false;
    uint64_t choice = draw(&model->state, item->number >= SETTING_FLOATS ? 10 : 7);
    if (choice == 0) {
        remove_field(given);
    } else if (choice == 7) {
        remove_field(item);
    } else if (choice == 8) {
        add_copy(model, given, item);
    } else {
        change_value(model, item);
        for (part *other = given->first; choice == 9 && other; other = other->next)
            if (other->number == item->number)
                other->integer = item->integer;
    }
    return true;
}

static span any_choice(tree *model, const char *choices) {
    span chosen = {0};
    for (uint64_t seen = 1; *choices; seen++) {
        size_t length = strcspn(choices, "|");
        if (draw(&model->state, seen) == 0)
            chosen = (span){(const unsigned char *)choices, length};
        choices += length + (choices[length] == '|');
    }
    return chosen;
}

static bool set_attribute(tree *model, part *n, const attribute_rule *rule) {
    static const struct {
        int64_t code; /* AttributeProto.AttributeType */
        uint32_t holder;
        wire_type type;
    } forms[] = {
        [ATTRIBUTE_INT] = {2, SETTING_INT, WIRE_VARINT},
        [ATTRIBUTE_FLOAT] = {1, SETTING_FLOAT, WIRE_FIXED32},
        [ATTRIBUTE_STRING] = {3, SETTING_STRING, WIRE_BYTES},
        [ATTRIBUTE_INTS] = {7, SETTING_INTS, WIRE_VARINT},
        [ATTRIBUTE_FLOATS] = {6, SETTING_FLOATS, WIRE_FIXED32},
        [ATTRIBUTE_STRINGS] = {8, SETTING_STRINGS, WIRE_BYTES},
    };
    if (rule->kind >= COUNT_OF(forms))
        return false;
    for (part *old = n->first; old; old = old->next)
        if (old->kind == A_SETTING &&
            strcmp(text_of(model, find_field(old, SETTING_NAME)), rule->name) == 0)
            remove_field(old);
    part *given = add_field(model, n, NODE_ATTRIBUTE, WIRE_BYTES);
    add_bytes(model, given, SETTING_NAME, span_of(rule->name));
    add_integer(model, given, SETTING_KIND, forms[rule->kind].code);
    static const int lengths[] = {0, 1, 1, 2, 2, 2, 3, 4, 4, 6};
    int count = rule->kind >= ATTRIBUTE_INTS ? DRAW_FROM(&model->state, lengths) : 1;
    for (int i = 0; i < count; i++) {
        part *item = add_field(model, given, forms[rule->kind].holder, forms[rule->kind].type);
        if (rule->choices)
            item->bytes = any_choice(model, rule->choices);
        else if (item->type == WIRE_VARINT && draw(&model->state, 3))
            item->integer = 1 + (int64_t)draw(&model->state, 3);
        else
            change_value(model, item);
    }
    return true;
}

bool add_attribute(tree *model) {
    part *n = any_message(model, A_NODE);
    const op_definition *op = operator_of(model, n);
    size_t count = 0;
    while (op && op->attributes && op->attributes[count].name)
        count++;
    return count > 0 && set_attribute(model, n, &op->attributes[draw(&model->state, count)]);
}

/* The name of a value near the node; empty if none was found. */
static span any_name(tree *model, const part *n) {
    const part *around = n->parent, *name;
    switch (draw(&model->state, 4)) {
    case 0:
        name = find_field(any_field(model, around, GRAPH_INITIALIZER), TENSOR_NAME);
        break;
    case 1:
        name = find_field(any_field(model, around, GRAPH_INPUT), VALUE_INFO_NAME);
        break;
    case 2:
        name = any_field(model, any_field(model, around, n->number), NODE_INPUT);
        break;
    default:
        return around->kind == A_GRAPH ? add_small_tensor(model, n->parent) : span_of("");
    }
    return name ? name->bytes : span_of("");
}

static void become(tree *model, part *n, const op_definition *op) {
    remove_field(find_field(n, NODE_OP_TYPE));
    remove_field(find_field(n, NODE_DOMAIN));
    add_bytes(model, n, NODE_OP_TYPE, span_of(op->name));
    if (op->domain)
        add_bytes(model, n, NODE_DOMAIN, span_of(op->domain));
    int count = 0;
    for (part *field = n->first; field; field = field->next)
        if (field->number == NODE_INPUT && ++count > op->inputs.most)
            remove_field(field);
    for (; count < op->inputs.least; count++)
        add_bytes(model, n, NODE_INPUT, any_name(model, n));
    for (const attribute_rule *rule = op->attributes; rule && rule->name; rule++)
        if (rule->is_required)
            set_attribute(model, n, rule);
}

bool change_operator(tree *model) {
    part *n = any_message(model, A_NODE);
    if (n)
        become(model, n, any_operator(model));
    return n != NULL;
}

bool rewire_input(tree *model) {
    part *n = any_message(model, A_NODE), *input = any_field(model, n, NODE_INPUT);
    if (!n)
        return false;
    uint64_t choice = draw(&model->state, 6);
    if (!input || choice == 0)
        add_bytes(model, n, NODE_INPUT, any_name(model, n));
    else if (choice == 1)
        remove_field(input);
    else
        input->bytes = choice == 2 ? span_of("") : any_name(model, n);
    return true;
}

static span new_name(tree *model) {
    return span_of(arena_format(&model->memory, "v%d", (int)draw(&model->state, 100000)));
}

static void add_result(tree *model, part *graph_message, span name) {
    add_bytes(model, add_field(model, graph_message, GRAPH_OUTPUT, WIRE_BYTES), VALUE_INFO_NAME,
              name);
}

/* Gives a node another output or takes one away, or gives its graph another. */
bool change_outputs(tree *model) {
    part *n = any_message(model, A_NODE), *output = any_field(model, n, NODE_OUTPUT);
    if (!output || n->parent->kind != A_GRAPH)
        return false;
    uint64_t choice = draw(&model->state, 3);
    if (choice == 0)
        output = add_bytes(model, n, NODE_OUTPUT, new_name(model));
    if (choice < 2) {
        add_result(model, n->parent, output->bytes);
        return true;
    }
    const char *name = text_of(model, output);
    for (part *port = n->parent->first; port; port = port->next)
        if (port->number == GRAPH_OUTPUT &&
            strcmp(text_of(model, find_field(port, VALUE_INFO_NAME)), name) == 0)
            remove_field(port);
    remove_field(output);
    return true;
}

/* Puts a node between an output of another and its readers. */
bool append_node(tree *model) {
    static const op_definition *const views[] = {
        &op_transpose, &op_expand, &op_reshape, &op_slice, &op_add, &op_mul, &op_relu, &op_concat};
    part *before = any_message(model, A_NODE), *output = any_field(model, before, NODE_OUTPUT);
    if (!output)
        return false;
    part *n = add_field(model, before->parent, before->number, WIRE_BYTES);
    add_bytes(model, n, NODE_OUTPUT, output->bytes);
    output->bytes = new_name(model);
    add_bytes(model, n, NODE_INPUT, output->bytes);
    become(model, n,
           draw(&model->state, 3) ? any_operator(model) : DRAW_FROM(&model->state, views));
    return true;
}

bool change_opset(tree *model) {
    part *version = find_field(any_message(model, AN_OPSET), OPSET_VERSION);
    if (version)
        version->integer = 1 + (int64_t)draw(&model->state, OPSET_NEWEST + 1);
    return version != NULL;
}
