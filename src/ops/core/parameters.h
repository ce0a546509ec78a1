/* The table that fills an operator's parameter struct from a node's attributes. Each field has the
 * name of its attribute:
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
    size_t offset, struct_size;
    bool is_required;
    int64_t integer;    /* the default of an INT */
    float real;         /* of a FLOAT */
    const char *string; /* of a STRING; without one, its data is NULL */
    /* "a|b|c", for a STRING. The field is then an int, the index of the choice; the first is the
     * default. */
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

/* A resolved node's parameter by name, with its default applied, for code outside the operator's
 * file. For a choice, the integer is its index. Each gives zeros if the operator has no such
 * parameter. */
int64_t node_int(const node *n, const char *name);
float node_float(const node *n, const char *name);
int_list node_ints(const node *n, const char *name);

#endif
