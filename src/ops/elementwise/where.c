#include "ops/elementwise/blocks.h"

#include <string.h>

static inline void select_each(const block *part, size_t size) {
    const uint8_t *condition = part->inputs[0];
    const char *when_true = part->inputs[1], *when_false = part->inputs[2];
    char *y = part->output;
    for (size_t i = 0, count = (size_t)part->count; i < count; i++) {
        if (size == 4) { /* reading both lets the compiler vectorise the commonest case */
            uint32_t a, b;
            memcpy(&a, when_true + i * size, size);
            memcpy(&b, when_false + i * size, size);
            a = condition[i] ? a : b;
            memcpy(y + i * size, &a, size);
        } else {
            memcpy(y + i * size, (condition[i] ? when_true : when_false) + i * size, size);
        }
    }
}

static const char *where_block(const block *part) {
    /* A constant size turns each memcpy into one move. */
    size_t size = type_size(part->call->outputs[0]->type);
    if (size == 1)
        select_each(part, 1);
    else if (size == 2)
        select_each(part, 2);
    else if (size == 4)
        select_each(part, 4);
    else if (size == 8)
        select_each(part, 8);
    else
        select_each(part, size);
    return NULL;
}

static sard_status where_compute(const op_call *call) {
    return map_blocks(call, where_block);
}

const op_definition op_where = {
    .name = "Where",
    .since = 9,
    .inputs = {3, 3},
    .outputs = {1, 1},
    .input_types = {TYPE(BOOL), TYPES_ALL, LIKE(1)},
    .output_types = {LIKE(1)},
    .flags = OP_ANY_RANK,
    .moved_inputs = INPUT(1) | INPUT(2),
    .rows = ROWS_BROADCAST,
    .infer = op_infer_broadcast,
    .compute = where_compute,
};
