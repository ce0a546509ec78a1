/* Calls an operator's shape rule and plain kernel, with the checks and conversions that op.h
 * promises them. The message of each failure starts with the node's type and name. */
#ifndef OPS_CORE_INVOKE_H
#define OPS_CORE_INVOKE_H

#include "ops/core/op.h"

/* Checks the inputs' types, then fills the outputs' kind, type and shape, and leaves them without
 * data. Where every size is a constant, the outputs get dense strides. */
sard_status op_infer(const op_call *call);

/* Checks only the inputs' known types against the operator's type rules. */
sard_status op_check_types(const op_call *call);

/* Runs the plain kernel after op_infer. The outputs must have memory unless the operator is
 * OP_DYNAMIC. Its outputs are released on failure. */
sard_status op_compute(const op_call *call);

/* Runs op_infer, allocates the outputs and runs op_compute. On success the caller owns them. */
sard_status op_evaluate(const op_call *call);

/* An estimate of the plain kernel's operations, after op_infer has given the inputs constant
 * shapes. An output whose size is not known counts as `unknown_count` elements. In work.c. */
double op_work(const op_call *call, double unknown_count);

/* Puts the node's type and name before the message, and returns `status`. */
sard_status op_blame(const node *n, sard_status status, sard_error *error);

/* Whether input `index` is in a set such as `host_inputs`. */
static inline bool input_in(int index, uint32_t set) {
    return (set >> (index < 31 ? index : 31) & 1) != 0;
}

/* A runtime for evaluating ahead of a run, on the calling thread. It must not be moved. */
typedef struct early_runtime {
    op_runtime runtime;
    thread_pool pool;
} early_runtime;

op_runtime *early_runtime_start(early_runtime *early, allocator *account);
void op_runtime_destroy(op_runtime *runtime);

#endif
