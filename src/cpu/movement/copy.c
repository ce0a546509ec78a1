/* Copies between any two layouts: by rows where both sides run the same way, else by tiles. */
#include "cpu/movement/copy_kernels.h"

#include "base/walk.h"
#include "cpu/steps.h"

#include <stdlib.h>

enum {
    TILE = 64,
    LEAST_TILE = 4,
    LEAST_SMALL_TILE = 8, /* for elements of 1 or 2 bytes */
    PIECE = 16384         /* of a long row */
};

typedef struct copy_task {
    const struct copy_kernels *kernels;
    const tensor *to, *from;
    int64_t size;   /* of an element */
    walk rows;      /* in the order in which `to` lies */
    int64_t pieces; /* in each row */
    /* For tiles: an axis left out of the walk, along which `from` is contiguous. */
    int64_t across, across_stride, across_pieces, tile_rows, tile_columns;
} copy_task;

static void copy_rows(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const copy_task *task = arguments;
    walk rows = task->rows;
    walk_seek(&rows, begin / task->pieces);
    for (int64_t piece = begin % task->pieces; begin < end; begin++) {
        int64_t first = piece * PIECE;
        copy_strided(
            (char *)task->to->data + (rows.offsets[0] + first * rows.steps[0]) * task->size,
            rows.steps[0],
            (char *)task->from->data + (rows.offsets[1] + first * rows.steps[1]) * task->size,
            rows.steps[1], min_i64(PIECE, rows.row_length - first), (size_t)task->size);
        if (++piece == task->pieces) {
            piece = 0;
            walk_next(&rows);
        }
    }
}

static void copy_tiles(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const copy_task *task = arguments;
    walk rows = task->rows;
    for (int64_t index = begin; index < end; index++) {
        int64_t along = index % task->pieces * task->tile_rows, outer = index / task->pieces;
        int64_t across = outer % task->across_pieces * task->tile_columns;
        if (index == begin || (along == 0 && across == 0))
            walk_seek(&rows, outer / task->across_pieces);
        void *to = (char *)task->to->data +
                   (rows.offsets[0] + across * task->across_stride + along) * task->size;
        void *from = (char *)task->from->data +
                     (rows.offsets[1] + along * rows.steps[1] + across) * task->size;
        int64_t height = min_i64(task->tile_rows, rows.row_length - along);
        int64_t width = min_i64(task->tile_columns, task->across - across);
        if (task->size == 4)
            task->kernels->transpose(to, task->across_stride, from, rows.steps[1], height, width);
        else
            task->kernels->transpose_small(to, task->across_stride, from, rows.steps[1], height,
                                           width, task->size);
    }
}

/* Whether three planes of bytes become the colours of a picture's pixels. */
static bool joins_colours(const copy_task *task) {
    const walk *rows = &task->rows;
    int axis = rows->rank - 1;
    return task->size == 1 && rows->row_length == 3 && rows->steps[0] == 1 && axis >= 0 &&
           rows->strides[axis][0] == 3 && rows->strides[axis][1] == 1 && rows->shape[axis] >= TILE;
}

/* Takes the axis along which `from` is contiguous out of the walk, if tiles would pay. */
static void look_for_tiles(copy_task *task) {
    walk *rows = &task->rows;
    if (task->size > 4 || rows->steps[0] != 1 || llabs(rows->steps[1]) <= 1)
        return;
    bool joins = joins_colours(task);
    if (task->size < 4 && rows->row_length < LEAST_SMALL_TILE && !joins)
        return;
    bool is_picture = task->size == 1 && rows->steps[1] == 3;
    int64_t least = is_picture ? 3 : task->size < 4 ? LEAST_SMALL_TILE : LEAST_TILE;
    for (int axis = 0; axis < rows->rank && !task->across; axis++) {
        if (rows->strides[axis][1] != 1 || rows->shape[axis] < least)
            continue;
        task->across = rows->shape[axis];
        task->across_stride = rows->strides[axis][0];
        task->tile_columns = joins ? TILE * TILE : TILE;
        task->across_pieces = divide_up(task->across, task->tile_columns);
        task->tile_rows = is_picture ? TILE * TILE : TILE;
        task->pieces = divide_up(rows->row_length, task->tile_rows);
        rows->row_count /= task->across;
        rows->shape[axis] = 1;
    }
}

/* Rows of a few bytes, such as a picture's channels, cost more to start than to copy. */
static void lengthen_rows(walk *rows) {
    int axis = rows->rank - 1;
    if (axis < 0 || rows->row_length > LEAST_TILE || rows->shape[axis] < TILE)
        return;
    walk given = *rows;
    rows->row_length = given.shape[axis];
    rows->shape[axis] = given.row_length;
    rows->row_count = given.row_count / given.shape[axis] * given.row_length;
    for (int i = 0; i < 2; i++) {
        rows->steps[i] = given.strides[axis][i];
        rows->strides[axis][i] = given.steps[i];
    }
}

void cpu_bind_copy(binder *b, const provider *cpu, const tensor *to, const tensor *from) {
    copy_task task = {.kernels = KERNELS(copy, cpu),
                      .to = to,
                      .from = from,
                      .size = (int64_t)type_size(to->type)};
    walk_start_in_memory_order(&task.rows, 2, (const tensor *[]){to, from});
    if (task.size == 1 && !joins_colours(&task))
        lengthen_rows(&task.rows);
    task.pieces = divide_up(task.rows.row_length, PIECE);
    task.across_pieces = 1;
    look_for_tiles(&task);
    int64_t count = task.rows.row_count * task.pieces * task.across_pieces;
    emit_ranges(b, task.across ? "transpose" : "copy", task.across ? copy_tiles : copy_rows, &task,
                sizeof task, count, tensor_count(to) / count, 0);
}
