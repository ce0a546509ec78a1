/* Turns tensors into the addresses and numbers that kernels take. */
#include "base/walk.h"
#include "gpu/steps/steps.h"

#include <string.h>

typedef struct launch_task {
    const tensor *tensors[MAX_POINTERS];
    gpu_launch launch; /* without its pointers */
} launch_task;

static sard_status run_launch(const void *arguments, op_runtime *runtime, sard_error *error) {
    const launch_task *task = arguments;
    gpu_launch work = task->launch;
    for (int i = 0; i < MAX_POINTERS; i++)
        work.pointers[i] = task->tensors[i] ? task->tensors[i]->data : NULL;
    return ((const gpu_device *)runtime->queue->owner)->launch(runtime->queue, &work, error);
}

static sard_status refuse(const void *arguments, op_runtime *runtime, sard_error *error) {
    (void)runtime;
    const tensor *t = *(const tensor *const *)arguments;
    return fail(error, SARD_UNSUPPORTED,
                "the GPU kernels cannot address a %s tensor of shape %s with these strides; use a "
                "smaller batch, or the CPU provider",
                sard_type_name(t->type), SHAPE_OF(t));
}

/* A view can reach much further than it has elements. */
bool gpu_is_addressable(const tensor *t) {
    int64_t first;
    size_t size = 0;
    if (tensor_count(t) > 0)
        tensor_extent(t, &first, &size);
    return t->device && type_in(t->type, GPU_MOVABLE) && tensor_count(t) <= GPU_MAX_ELEMENTS &&
           size <= type_bytes(t->type, GPU_MAX_ELEMENTS);
}

void gpu_emit(binder *b, const gpu_task *work, const void *arguments, size_t size) {
    void *copy = binder_allocate(b, 1, size);
    if (!copy)
        return;
    launch_task task = {.launch = {.kernel = work->kernel,
                                   .groups = (uint32_t)work->groups,
                                   .arguments = memcpy(copy, arguments, size),
                                   .argument_size = size}};
    for (int i = 0; i < MAX_POINTERS; i++) {
        task.tensors[i] = work->tensors[i];
        if (task.tensors[i] && !gpu_is_addressable(task.tensors[i]))
            binder_emit(b, "refuse", refuse, &task.tensors[i], sizeof(tensor *), 0);
    }
    binder_emit_launch(b, gpu_kernels[work->kernel].symbol + strlen("sard_"), run_launch, &task,
                       sizeof task, work->flops);
}

static bool measure(int count, const tensor *const *tensors, bool is_row_major, gpu_space *space,
                    int (*strides)[SPACE_RANK]) {
    static const tensor scalar;
    const tensor *operands[WALK_MAX_OPERANDS];
    for (int i = 0; i < count; i++)
        operands[i] = tensors[i] ? tensors[i] : &scalar;
    walk rows;
    if (is_row_major)
        walk_start(&rows, tensors[0], count, operands);
    else
        walk_start_in_memory_order(&rows, count, operands);
    if (rows.rank >= SPACE_RANK)
        return false;
    *space = (gpu_space){.rank = rows.rank + 1, .count = (int)tensor_count(tensors[0])};
    for (int axis = 0; axis <= rows.rank; axis++) {
        space->shape[axis] = (int)(axis < rows.rank ? rows.shape[axis] : rows.row_length);
        for (int i = 0; i < count; i++)
            strides[i][axis] = (int)(axis < rows.rank ? rows.strides[axis][i] : rows.steps[i]);
    }
    return true;
}

bool gpu_measure(int count, const tensor *const *tensors, gpu_space *space,
                 int (*strides)[SPACE_RANK]) {
    return measure(count, tensors, false, space, strides);
}

bool gpu_measure_in_order(int count, const tensor *const *tensors, gpu_space *space,
                          int (*strides)[SPACE_RANK]) {
    return measure(count, tensors, true, space, strides);
}

gpu_fours gpu_in_fours(gpu_space space) {
    int length = space.shape[space.rank - 1];
    space.shape[space.rank - 1] = (int)divide_up(length, 4);
    space.count = space.count / length * space.shape[space.rank - 1];
    return (gpu_fours){space, length};
}
