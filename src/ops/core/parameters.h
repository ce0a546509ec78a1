/* A table of rules fills an operator's parameter struct from a node's attributes. Each field has
 * the name of its attribute. The struct starts as zeros, and may have more fields for `setup` to
 * fill:
 *
 *     typedef struct top_k_parameters { int64_t axis, largest; } top_k_parameters;
 *     static const attribute_rule top_k_attributes[] = {
 *         RULE(top_k_parameters, axis, INT, .integer = -1),
 *         RULE(top_k_parameters, largest, INT, .integer = 1),
 *         {0},
 *     };
 *
 * The field's type follows from the kind: int64_t, float, sard_string, int_list, float_list,
 * string_list, `const tensor *` for TENSOR and TYPE, and `graph *`. */
#ifndef OPS_CORE_PARAMETERS_H
#define OPS_CORE_PARAMETERS_H

#include "graph/graph.h"

typedef struct attribute_rule {
    const char *name;
    attribute_kind kind;
    size_t offset, struct_size; /* of the field, and of the parameter struct */
    bool is_required;
    int64_t integer;    /* the default of an INT */
    float real;         /* the default of a FLOAT */
    const char *string; /* the default of a STRING; without one, its data is NULL */
    /* The allowed values of a STRING, as "a|b|c". The field is then an int that holds the index of
     * the choice, and the first choice is the default. */
    const char *choices;
} attribute_rule;

#define RULE(parameters, field, ...) RULE_NAMED(#field, parameters, field, __VA_ARGS__, )

/* A rule for an attribute whose name is not that of its field. */
#define RULE_NAMED(text, parameters, field, attribute_type, ...)                                   \
    {                                                                                              \
        .name = (text), .offset = offsetof(parameters, field), .struct_size = sizeof(parameters),  \
        .kind = ATTRIBUTE_##attribute_type, __VA_ARGS__                                            \
    }

/* The size of the struct that the rules fill. Shared rules may fill only its first member. */
size_t parameters_size(const attribute_rule *rules);

sard_status parameters_fill(const node *n, const attribute_rule *rules, void *parameters,
                            sard_error *error);

/* These read a resolved node's parameter by name, with its default applied, for code outside the
 * operator's file. A choice reads as its index. A parameter that the operator lacks reads as 0. */
int64_t node_int(const node *n, const char *name);
float node_float(const node *n, const char *name);
int_list node_ints(const node *n, const char *name);

#endif
