#include "ops/control/stack.h"

#include <string.h>

void copy_elements(const tensor *to, int64_t to_first, const tensor *from, int64_t from_first,
                   int64_t count) {
    size_t size = type_size(to->type);
    if (size > 0 && count > 0)
        memcpy((char *)to->data + (size_t)to_first * size,
               (const char *)from->data + (size_t)from_first * size, (size_t)count * size);
    for (int64_t i = 0; size == 0 && i < count; i++) {
        /* A new byte starts as zeros, so that the padding of the last one is. */
        if ((to_first + i) * sard_type_bits(to->type) % 8 == 0)
            ((uint8_t *)to->data)[type_bytes(to->type, to_first + i)] = 0;
        element_set_code(to->type, to->data, to_first + i,
                         element_code(to->type, from->data, from_first + i));
    }
}

sard_status stacked_shape(const op_call *call, tensor *y, const tensor *item, int64_t axis,
                          dim count, int *place) {
    TRY(op_check_rank(call, item->rank + 1));
    TRY(op_axis(call, axis, item->rank + 1, place));
    y->rank = item->rank + 1;
    for (int i = 0; i < y->rank; i++)
        y->shape[i] = i == *place ? count : item->shape[i - (i > *place)];
    return SARD_OK;
}

static sard_status make_room(const op_call *call, stack *pile, int64_t expected) {
    tensor *items = &pile->items;
    size_t item_count = (size_t)tensor_count(items);
    size_t used = type_bytes(items->type, pile->count * (int64_t)item_count);
    size_t needed = type_bytes(items->type, (pile->count + 1) * (int64_t)item_count);
    if (items->buffer && needed <= items->buffer->capacity)
        return SARD_OK;
    size_t room = (size_t)(expected ? expected : 2 * pile->count + 1);
    buffer *larger = buffer_create(
        call->runtime->account, size_multiply(room, type_bytes(items->type, (int64_t)item_count)));
    if (!larger)
        return fail_memory(call->error);
    if (used > 0)
        memcpy(larger->data, items->data, used);
    buffer_release(items->buffer);
    items->buffer = larger;
    items->data = larger->data;
    return SARD_OK;
}

sard_status stack_push(frame *f, int output, int result, int64_t expected) {
    const op_call *call = f->call;
    const tensor *item = &f->results[result];
    stack *pile = &f->stacks[output];
    if (item->kind != SARD_KIND_TENSOR)
        return op_fail(call, "output %d of the subgraph must be a tensor", result);
    if (pile->count == 0) {
        TRY(body_check_result(call, result, item, call->outputs[output]));
        pile->items.type = item->type;
        tensor_set_shape(&pile->items, item->rank, item->shape);
    }
    TRY(body_check_result(call, result, item, &pile->items));
    if (!tensor_same_shape(item, &pile->items))
        return op_fail(call, "output %d of the subgraph has shape %s, but had %s before", result,
                       SHAPE_OF(item), SHAPE_OF(&pile->items));
    TRY(make_room(call, pile, expected));
    int64_t count = tensor_count(item);
    copy_elements(&pile->items, pile->count++ * count, item, 0, count);
    return SARD_OK;
}

static void guess_item(tensor *item, const graph *body, int result) {
    const tensor *known = body_result(body, result);
    const tensor *declared = body->declared_outputs ? &body->declared_outputs[result] : known;
    item->type = known->type != SARD_TYPE_UNKNOWN ? known->type : declared->type;
    if (item->type == SARD_TYPE_UNKNOWN)
        item->type = SARD_FLOAT32;
    item->rank = known->rank >= 0 ? known->rank : declared->rank >= 0 ? declared->rank : 0;
    for (int axis = 0; axis < item->rank; axis++) {
        if (known->rank >= 0 && dim_is_constant(known->shape[axis]))
            item->shape[axis] = known->shape[axis];
        else
            item->shape[axis] =
                declared->rank == item->rank ? max_i64(declared->shape[axis], 0) : 0;
    }
}

sard_status stack_finish(frame *f, int output, int result, int64_t axis, bool reversed) {
    const op_call *call = f->call;
    stack *pile = &f->stacks[output];
    tensor *y = call->outputs[output], *items = &pile->items;
    if (pile->count == 0)
        guess_item(items, f->body, result);
    int place;
    y->type = items->type;
    TRY(stacked_shape(call, y, items, axis, pile->count, &place));
    TRY(shape_check(y->rank, y->shape, SARD_INVALID_ARGUMENT, call->error));
    int64_t outer = tensor_span(y, 0, place), inner = tensor_span(y, place + 1, y->rank);
    if (items->buffer && outer == 1 && !reversed) {
        tensor_set_dense_strides(y);
        y->data = items->data;
        y->buffer = items->buffer;
        items->buffer = NULL;
        return SARD_OK;
    }
    TRY(op_allocate(call, output));
    for (int64_t row = 0; inner > 0 && row < outer * pile->count; row++) {
        int64_t step = reversed ? pile->count - 1 - row % pile->count : row % pile->count;
        copy_elements(y, row * inner, items, (step * outer + row / pile->count) * inner, inner);
    }
    return SARD_OK;
}
