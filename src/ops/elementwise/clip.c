#include "ops/core/builder.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/blocks.h"
#include "ops/elementwise/cast.h"

#include <float.h>
#include <string.h>

static double largest_finite(sard_type type) {
    if (type_in(type, TYPES_HALF))
        return type == SARD_FLOAT16 ? 65504 : 0x1.fep127;
    return type == SARD_FLOAT32 ? FLT_MAX : DBL_MAX;
}

/* A bound that a file leaves out is the type's largest finite number, so it cuts infinities. */
static sard_status clip_upgrade(builder *b, node *n) {
    if (n->opset < 11) {
        TRY(build_input_like_first(b, n, "min", 1));
        TRY(build_input_like_first(b, n, "max", 2));
    }
    if (!node_input(n, 0) || !type_in(n->inputs[0]->facts.type, TYPES_FLOAT))
        return SARD_OK;
    if (n->input_count < 3 && !node_resize_inputs(n, 3))
        return fail_memory(b->error);
    sard_type type = n->inputs[0]->facts.type;
    double largest = largest_finite(type);
    for (int bound = 1; bound <= 2; bound++)
        if (!n->inputs[bound])
            node_set_input(n, bound, build_scalar(b, type, bound == 1 ? -largest : largest));
    return b->status;
}

static sard_status clip_infer(const op_call *call) {
    TRY(op_expect_scalar(call, 1));
    TRY(op_expect_scalar(call, 2));
    return op_infer_same(call);
}

/* The upper bound comes last, so that it wins when the bounds cross. */
static const char *clip_block(const block *part) {
    sard_type type = part->call->outputs[0]->type;
    memmove(part->output, part->inputs[0], type_bytes(type, part->count));
    for (int bound = 1; bound <= 2; bound++)
        if (part->inputs[bound])
            binary_combine(bound == 1 ? BINARY_MAXIMUM : BINARY_MINIMUM, type, part->output,
                           part->output, part->inputs[bound], part->count);
    return NULL;
}

static sard_status clip_compute(const op_call *call) {
    return map_blocks(call, clip_block);
}

const op_definition op_clip = {
    .name = "Clip",
    .inputs = {1, 3},
    .outputs = {1, 1},
    .input_types = {TYPES_NUMERIC, LIKE(0)},
    .flags = OP_ANY_RANK,
    .rows = ROWS_EACH_ELEMENT,
    .upgrade = clip_upgrade,
    .infer = clip_infer,
    .compute = clip_compute,
};
