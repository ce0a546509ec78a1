/* What a plain kernel costs, which decides what is evaluated while a model loads. */
#include "ops/core/invoke.h"
#include "ops/core/registry.h"
#include "ops/core/resolve.h"

#include <math.h>

double op_work_unbounded(const op_call *call) {
    (void)call;
    return INFINITY;
}

/* A string may be as long as the file, however few there are. */
static bool reads_strings(const op_call *call) {
    bool found = false;
    for (int i = 0; i < call->input_count; i++)
        found |= call->inputs[i] && call->inputs[i]->type == SARD_STRING;
    return found && !(call->node->op->flags & OP_READS_SHAPE);
}

static bool takes_linear_time(const op_definition *op) {
    return op->view || op->moved_inputs || op->infer == op_infer_broadcast ||
           op->infer == op_infer_same || op == &op_cast || op == &op_dequantize_linear ||
           op == &op_quantize_linear;
}

double op_work(const op_call *call, double unknown_count) {
    const op_definition *op = call->node->op;
    double read = 0, largest = 0, second = 0, written = 0;
    for (int i = 0; i < call->input_count; i++) {
        double count = call->inputs[i] ? (double)tensor_count(call->inputs[i]) : 0;
        read += count;
        second = fmax(second, fmin(largest, count));
        largest = fmax(largest, count);
    }
    for (int i = 0; i < call->output_count; i++) {
        int64_t count = facts_count(call->outputs[i]);
        written += count < 0 ? unknown_count : (double)count;
    }
    if (reads_strings(call))
        return INFINITY;
    if (op->work)
        return read + written + op->work(call);
    if (takes_linear_time(op))
        return read + written;
    /* Assume a matmul of the two largest inputs. */
    return read + written + sqrt(largest * (call->input_count > 1 ? second : largest) * written);
}
