#include "ops/core/parameters.h"

#include "ops/core/op.h"

#include <string.h>

static const char *const kind_names[] = {
    [ATTRIBUTE_INT] = "an integer",
    [ATTRIBUTE_FLOAT] = "a float",
    [ATTRIBUTE_STRING] = "a string",
    [ATTRIBUTE_INTS] = "a list of integers",
    [ATTRIBUTE_FLOATS] = "a list of floats",
    [ATTRIBUTE_STRINGS] = "a list of strings",
    [ATTRIBUTE_TENSOR] = "a tensor",
    [ATTRIBUTE_GRAPH] = "a graph",
    [ATTRIBUTE_TYPE] = "a type",
};

static sard_status choose(const attribute_rule *rule, sard_string given, int *field,
                          sard_error *error) {
    const char *choice = rule->choices;
    for (*field = 0; given.length > 0; ++*field) {
        size_t length = strcspn(choice, "|");
        if (length == given.length && memcmp(choice, given.data, length) == 0)
            break;
        if (!choice[length])
            return fail(error, SARD_INVALID_MODEL, "%s is '%s', but must be one of %s", rule->name,
                        given.data, rule->choices);
        choice += length + 1;
    }
    return SARD_OK;
}

static sard_status fill_field(const attribute_rule *rule, const attribute *given, void *field,
                              sard_error *error) {
    switch (rule->kind) {
    case ATTRIBUTE_INT:
        *(int64_t *)field = given ? given->integer : rule->integer;
        break;
    case ATTRIBUTE_FLOAT:
        *(float *)field = given ? given->real : rule->real;
        break;
    case ATTRIBUTE_STRING: {
        sard_string fallback = {rule->string, rule->string ? strlen(rule->string) : 0};
        if (rule->choices)
            return choose(rule, given ? given->string : fallback, field, error);
        *(sard_string *)field = given ? given->string : fallback;
        break;
    }
    case ATTRIBUTE_INTS:
        *(int_list *)field = given ? given->integers : (int_list){0};
        break;
    case ATTRIBUTE_FLOATS:
        *(float_list *)field = given ? given->reals : (float_list){0};
        break;
    case ATTRIBUTE_STRINGS:
        *(string_list *)field = given ? given->strings : (string_list){0};
        break;
    case ATTRIBUTE_GRAPH:
        *(graph **)field = given ? given->graph : NULL;
        break;
    default:
        *(const tensor **)field = given ? given->contents : NULL;
    }
    return SARD_OK;
}

static const attribute_rule *find_rule(const attribute_rule *rules, const char *name) {
    for (; rules && rules->name; rules++)
        if (strcmp(rules->name, name) == 0)
            return rules;
    return NULL;
}

size_t parameters_size(const attribute_rule *rules) {
    size_t size = 0;
    for (; rules && rules->name; rules++)
        size = rules->struct_size > size ? rules->struct_size : size;
    return size;
}

sard_status parameters_fill(const node *n, const attribute_rule *rules, void *parameters,
                            sard_error *error) {
    for (int i = 0; i < n->attribute_count; i++) {
        const attribute *given = &n->attributes[i];
        if (find_rule(rules, given->name))
            continue;
        /* In the opsets that Sard knows, attributes without a rule do not affect the result. */
        if (given->kind == ATTRIBUTE_GRAPH || (!n->domain[0] && n->opset > OPSET_NEWEST))
            return fail(error, SARD_UNSUPPORTED, "the attribute '%s' of opset %d is unknown",
                        given->name, n->opset);
    }
    for (const attribute_rule *rule = rules; rule && rule->name; rule++) {
        const attribute *given = node_attribute(n, rule->name);
        if (!given && rule->is_required)
            return fail(error, SARD_INVALID_MODEL, "the attribute '%s' is missing", rule->name);
        if (given && given->kind != rule->kind)
            return fail(error, SARD_INVALID_MODEL, "the attribute '%s' is %s, but must be %s",
                        rule->name, kind_names[given->kind], kind_names[rule->kind]);
        TRY(fill_field(rule, given, (char *)parameters + rule->offset, error));
    }
    return SARD_OK;
}

static const void *field_of(const node *n, const attribute_rule *rule, attribute_kind kind) {
    return rule && rule->kind == kind ? (const char *)n->parameters + rule->offset : NULL;
}

int64_t node_int(const node *n, const char *name) {
    const attribute_rule *rule = find_rule(n->op->attributes, name);
    if (rule && rule->choices)
        return *(const int *)field_of(n, rule, rule->kind);
    const int64_t *field = field_of(n, rule, ATTRIBUTE_INT);
    return field ? *field : 0;
}

float node_float(const node *n, const char *name) {
    const float *field = field_of(n, find_rule(n->op->attributes, name), ATTRIBUTE_FLOAT);
    return field ? *field : 0;
}

int_list node_ints(const node *n, const char *name) {
    const int_list *field = field_of(n, find_rule(n->op->attributes, name), ATTRIBUTE_INTS);
    return field ? *field : (int_list){0};
}
