/* Finds an operator's definition, by its C name (`n->op == &op_relu`) or by its ONNX name. */
#ifndef OPS_CORE_REGISTRY_H
#define OPS_CORE_REGISTRY_H

#include "ops/core/op.h"

#define OPERATOR(name) extern const op_definition op_##name;
#include "ops/list.h"
#undef OPERATOR

/* Ends with NULL. */
extern const op_definition *const all_operators[];

/* `domain` is "" for ai.onnx. NULL when there is no such operator. */
const op_definition *op_find(const char *domain, const char *name);

/* An operator that a plugin has added to one module. */
typedef struct added_operator {
    const struct added_operator *next;
    op_definition definition; /* its domain is not NULL */
} added_operator;

const op_definition *op_find_added(const module *unit, const char *domain, const char *name);

/* Returns the node's operator, or NULL. Plugins are searched first, so that a plugin keeps working
 * when Sard gains an operator of the same name. */
const op_definition *op_find_for(const node *n);

#endif
