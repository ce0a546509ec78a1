/* What the operators that map one element to one element have in common. */
#ifndef OPS_ELEMENTWISE_UNARY_H
#define OPS_ELEMENTWISE_UNARY_H

#include "ops/core/op.h"

/* A definition's `detail`. It has either `real` or `with_parameters`, and also `integer` if
 * integers must stay exact. */
typedef struct unary_rule {
    double (*real)(double x);
    double (*with_parameters)(double x, const void *parameters);
    int64_t (*integer)(int64_t x, bool is_signed);
} unary_rule;

sard_status unary_compute(const op_call *call);

/* The fields that these definitions share. The last arguments are those of the unary_rule. */
#define UNARY(onnx_name, first_opset, types, ...)                                                  \
    .name = (onnx_name), .since = (first_opset), .inputs = {1, 1}, .outputs = {1, 1},              \
    .input_types = {types}, .flags = OP_ANY_RANK, .detail = &(const unary_rule){__VA_ARGS__},      \
    .rows = ROWS_EACH_ELEMENT, .infer = op_infer_same, .compute = unary_compute

#endif
