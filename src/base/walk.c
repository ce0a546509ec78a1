#include "base/walk.h"

#include <string.h>

static int64_t broadcast_stride(const tensor *operand, int axis, int rank) {
    int own = axis - (rank - operand->rank);
    return own < 0 || operand->shape[own] == 1 ? 0 : operand->strides[own];
}

void walk_start(walk *rows, const tensor *space, int operand_count, const tensor *const *operands) {
    int rank = 0;
    for (int axis = 0; axis < space->rank; axis++) {
        int64_t size = space->shape[axis], strides[WALK_MAX_OPERANDS];
        if (size == 1)
            continue;
        bool merges = rank > 0;
        for (int i = 0; i < operand_count; i++) {
            strides[i] = broadcast_stride(operands[i], axis, space->rank);
            merges = merges && rows->strides[rank - 1][i] == strides[i] * size;
        }
        if (merges)
            rows->shape[rank - 1] *= size;
        else
            rows->shape[rank++] = size;
        memcpy(rows->strides[rank - 1], strides, (size_t)operand_count * sizeof *strides);
    }
    rows->operand_count = operand_count;
    rows->rank = rank > 0 ? rank - 1 : 0;
    rows->row_length = rank > 0 ? rows->shape[rank - 1] : 1;
    rows->row_count = rows->row_length > 0;
    for (int axis = 0; axis < rows->rank; axis++) {
        rows->row_count *= rows->shape[axis];
        rows->index[axis] = 0;
    }
    for (int i = 0; i < operand_count; i++) {
        rows->offsets[i] = 0;
        rows->steps[i] = rank > 0 ? rows->strides[rank - 1][i] : 0;
    }
}

void walk_start_in_memory_order(walk *rows, int operand_count, const tensor *const *operands) {
    const tensor *space = operands[0];
    int order[MAX_RANK];
    for (int axis = 0; axis < space->rank; axis++) {
        int place = axis;
        for (; place > 0 && space->strides[order[place - 1]] < space->strides[axis]; place--)
            order[place] = order[place - 1];
        order[place] = axis;
    }
    tensor permuted[WALK_MAX_OPERANDS];
    const tensor *pointers[WALK_MAX_OPERANDS];
    for (int i = 0; i < operand_count; i++) {
        pointers[i] = &permuted[i];
        permuted[i].rank = space->rank;
        for (int place = 0; place < space->rank; place++) {
            int own = order[place] - (space->rank - operands[i]->rank);
            permuted[i].shape[place] = own < 0 ? 1 : operands[i]->shape[own];
            permuted[i].strides[place] = own < 0 ? 0 : operands[i]->strides[own];
        }
    }
    walk_start(rows, &permuted[0], operand_count, pointers);
}

void walk_seek(walk *rows, int64_t row) {
    for (int i = 0; i < rows->operand_count; i++)
        rows->offsets[i] = 0;
    for (int axis = rows->rank - 1; axis >= 0; axis--) {
        rows->index[axis] = row % rows->shape[axis];
        row /= rows->shape[axis];
        for (int i = 0; i < rows->operand_count; i++)
            rows->offsets[i] += rows->index[axis] * rows->strides[axis][i];
    }
}

static inline void copy_each(char *to, int64_t to_step, const char *from, int64_t from_step,
                             int64_t count, int64_t size) {
    if (to_step == 1 && from_step == 0 && size <= 8 && count > 0) { /* a fill, which vectorises */
        char element[8];
        memcpy(element, from, (size_t)size);
        for (int64_t i = 0; i < count; i++)
            memcpy(to + i * size, element, (size_t)size);
        return;
    }
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_step * size, from + i * from_step * size, (size_t)size);
}

void copy_strided(void *to, int64_t to_step, const void *from, int64_t from_step, int64_t count,
                  size_t size) {
    /* A constant size turns each memcpy into one move. */
    if (to_step == 1 && from_step == 1)
        memcpy(to, from, (size_t)count * size);
    else if (size == 1)
        copy_each(to, to_step, from, from_step, count, 1);
    else if (size == 2)
        copy_each(to, to_step, from, from_step, count, 2);
    else if (size == 4 && to_step == 1 && from_step == 2) /* which vectorises */
        copy_each(to, 1, from, 2, count, 4);
    else if (size == 4)
        copy_each(to, to_step, from, from_step, count, 4);
    else if (size == 8)
        copy_each(to, to_step, from, from_step, count, 8);
    else
        copy_each(to, to_step, from, from_step, count, (int64_t)size);
}
