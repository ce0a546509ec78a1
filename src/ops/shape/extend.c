#include "ops/shape/extend.h"

#include "base/walk.h"

#include <string.h>

typedef struct extension {
    const tensor *x, *y;
    const extend_axis *axes;
    extend_mode mode;
    const void *fill;
    int last;      /* the last axis that changes; a row is that axis and those after it */
    int64_t inner; /* the elements at one position of that axis */
} extension;

void fill_with_zero(sard_type type, void *data, int64_t count) {
    if (type == SARD_STRING)
        copy_strided(data, 1, &(sard_string){"", 0}, 0, count, sizeof(sard_string));
    else
        memset(data, 0, type_bytes(type, count));
}

int64_t extend_source_position(const extend_axis *axis, extend_mode mode, int64_t position) {
    int64_t at = position - axis->place, length = axis->length;
    if (at >= 0 && at < length)
        return at;
    if (mode == EXTEND_CONSTANT)
        return -1;
    if (mode == EXTEND_EDGE || length == 1)
        return clamp_i64(at, 0, length - 1);
    int64_t period = mode == EXTEND_WRAP ? length : 2 * (length - 1);
    at = (at % period + period) % period;
    return at < length ? at : period - at;
}

static void fill_elements(const extension *job, char *to, int64_t count) {
    if (job->fill)
        copy_strided(to, 1, job->fill, 0, count, type_size(job->y->type));
    else
        fill_with_zero(job->y->type, to, count);
}

static void extend_row(const extension *job, char *to, const char *from) {
    const extend_axis *axis = &job->axes[job->last];
    int64_t size = job->y->shape[job->last], bytes = (int64_t)type_bytes(job->y->type, job->inner);
    if (job->mode != EXTEND_CONSTANT && axis->length == 1) {
        copy_strided(to, 1, from + axis->first * bytes, 0, size, (size_t)bytes);
        return;
    }
    for (int64_t position = 0, run; position < size; position += run) {
        int64_t at = extend_source_position(axis, job->mode, position), left = size - position;
        if (at < 0) {
            run = position < axis->place ? min_i64(left, axis->place - position) : left;
            fill_elements(job, to + position * bytes, run * job->inner);
            continue;
        }
        bool goes_forward = job->mode == EXTEND_WRAP || at == position - axis->place;
        run = goes_forward ? min_i64(left, axis->length - at) : 1;
        memcpy(to + position * bytes, from + (axis->first + at) * bytes, (size_t)(run * bytes));
    }
}

static void extend_rows(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const extension *job = arguments;
    const tensor *x = job->x, *y = job->y;
    int64_t row_length = y->shape[job->last] * job->inner;
    for (int64_t row = begin; row < end; row++) {
        int64_t offset = 0, at = 0, rest = row;
        for (int axis = job->last - 1; axis >= 0 && at >= 0; rest /= y->shape[axis--]) {
            at = extend_source_position(&job->axes[axis], job->mode, rest % y->shape[axis]);
            offset += (job->axes[axis].first + at) * x->strides[axis];
        }
        char *to = (char *)y->data + type_bytes(y->type, row * row_length);
        if (at < 0)
            fill_elements(job, to, row_length);
        else
            extend_row(job, to, (const char *)x->data + type_bytes(x->type, offset));
    }
}

void extend_copy(const op_call *call, const extend_axis *axes, extend_mode mode, const void *fill) {
    const tensor *x = call->inputs[0], *y = call->outputs[0];
    int last = y->rank - 1;
    while (last >= 0 && axes[last].place == 0 && axes[last].length == x->shape[last] &&
           y->shape[last] == x->shape[last])
        last--;
    if (last < 0) {
        tensor_copy(y, x);
        return;
    }
    extension job = {.x = x,
                     .y = y,
                     .axes = axes,
                     .mode = mode,
                     .fill = fill,
                     .last = last,
                     .inner = tensor_span(y, last + 1, y->rank)};
    parallel_ranges(call->runtime->pool, tensor_span(y, 0, last),
                    divide_up(32768, y->shape[last] * job.inner), extend_rows, &job);
}
