#include "ops/shape/extend.h"

#include "base/walk.h"

#include <string.h>

enum {
    BAND_ROWS = 64,
    BAND_BYTES = 16384
};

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
    if (at < -period || at >= period)
        at %= period;
    at += at < 0 ? period : 0;
    return at < length ? at : period - at;
}

static void fill_elements(const extension *job, char *to, int64_t count) {
    if (job->fill)
        copy_strided(to, 1, job->fill, 0, count, type_size(job->y->type));
    else
        fill_with_zero(job->y->type, to, count);
}

/* Rows that are copied together, since they all consist of the same runs. */
typedef struct band {
    int count;
    char *to[BAND_ROWS];
    const char *from[BAND_ROWS];
} band;

/* Copies `size` bytes in each row, between these places in it. */
static inline void copy_each_run(const band *rows, int64_t to, int64_t from, size_t size) {
    for (int i = 0; i < rows->count; i++)
        memcpy(rows->to[i] + to, rows->from[i] + from, size);
}

static void extend_band(const extension *job, const band *rows) {
    const extend_axis *axis = &job->axes[job->last];
    int64_t size = job->y->shape[job->last], bytes = (int64_t)type_bytes(job->y->type, job->inner);
    if (job->mode != EXTEND_CONSTANT && axis->length == 1) {
        for (int i = 0; i < rows->count; i++)
            copy_strided(rows->to[i], 1, rows->from[i] + axis->first * bytes, 0, size,
                         (size_t)bytes);
        return;
    }
    for (int64_t position = 0, run; rows->count > 0 && position < size; position += run) {
        int64_t at = extend_source_position(axis, job->mode, position), left = size - position;
        if (at < 0) {
            run = position < axis->place ? min_i64(left, axis->place - position) : left;
            for (int i = 0; i < rows->count; i++)
                fill_elements(job, rows->to[i] + position * bytes, run * job->inner);
            continue;
        }
        bool goes_forward = job->mode == EXTEND_WRAP || at == position - axis->place;
        run = goes_forward ? min_i64(left, axis->length - at) : 1;
        if (run * bytes == 4) /* a constant size turns each memcpy into one move */
            copy_each_run(rows, position * bytes, (axis->first + at) * bytes, 4);
        else
            copy_each_run(rows, position * bytes, (axis->first + at) * bytes,
                          (size_t)(run * bytes));
    }
}

static void extend_rows(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const extension *job = arguments;
    const tensor *x = job->x, *y = job->y;
    int64_t row_length = y->shape[job->last] * job->inner, size = (int64_t)type_size(y->type);
    int64_t band_rows = clamp_i64(BAND_BYTES / (row_length * size), 1, BAND_ROWS);
    int64_t position[MAX_RANK] = {0};
    band rows = {0};
    index_split(job->last, y->shape, begin, position);
    for (int64_t row = begin; row < end; row++, index_next(job->last, y->shape, position)) {
        int64_t offset = 0, at = 0;
        for (int axis = job->last - 1; axis >= 0 && at >= 0; axis--) {
            at = extend_source_position(&job->axes[axis], job->mode, position[axis]);
            offset += (job->axes[axis].first + at) * x->strides[axis];
        }
        char *to = (char *)y->data + row * row_length * size;
        if (at < 0) {
            fill_elements(job, to, row_length);
        } else {
            rows.to[rows.count] = to;
            rows.from[rows.count++] = (const char *)x->data + offset * size;
        }
        if (rows.count == band_rows || row + 1 == end) {
            extend_band(job, &rows);
            rows.count = 0;
        }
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
