/* Every operator's record, by C name (`n->op == &op_relu`) and by ONNX name. */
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

/* An operator that only one module has. */
typedef struct added_operator {
    const struct added_operator *next;
    op_definition record; /* its domain is not NULL */
} added_operator;

const op_definition *op_find_added(const module *unit, const char *domain, const char *name);

/* The node's operator, or NULL. Its module's own come first, so that a plugin keeps working when
 * Sard gains an operator of the same name. */
const op_definition *op_find_for(const node *n);

#endif
