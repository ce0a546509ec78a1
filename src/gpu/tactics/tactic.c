/* Connects a step to its tactic: notes its problem while the model loads, and emits its task. */
#include "base/log.h"
#include "gpu/steps/steps.h"
#include "gpu/tactics/choices.h"

sard_status tactic_run(stream *queue, int number, const gpu_matmul *work,
                       const gpu_recording *recording, sard_error *error) {
    const gpu_device *gpu = (const gpu_device *)queue->owner;
    const gpu_tactic *tactic = tactic_for(gpu, work, number);
    if (queue->builds_graph && is_library(tactic))
        return gpu->add_library_work(queue, tactic, work, recording, error);
    return tactic->run(queue, work, error);
}

typedef struct tactic_task {
    const node *node;
    tactic_choice choice, fallback;
    const gpu_recording *recording;
    gpu_matmul work; /* without its pointers */
    const tensor *tensors[MAX_POINTERS], *workspace;
    bool *has_failed;
    bool is_forced; /* the self-check asks for forms that a library may well lack */
} tactic_task;

/* A library may decline sizes or addresses that it did not see during autotuning. */
static sard_status run_task(const void *arguments, op_runtime *runtime, sard_error *error) {
    const tactic_task *task = arguments;
    gpu_matmul work = task->work;
    for (int i = 0; i < MAX_POINTERS; i++)
        work.pointers[i] = task->tensors[i] ? task->tensors[i]->data : NULL;
    if (task->workspace) {
        char *start = task->workspace->data;
        work.workspace = start + -(uintptr_t)start % DEVICE_ALIGNMENT;
    }
    if (!*task->has_failed) {
        sard_error reason;
        work.variant = task->choice.variant;
        sard_status status =
            tactic_run(runtime->queue, task->choice.tactic, &work, task->recording, &reason);
        if (status == SARD_OK)
            return SARD_OK;
        if (runtime->queue->builds_graph || task->choice.tactic == task->fallback.tactic)
            return fail(error, status, "%s", reason.message);
        log_message(task->is_forced ? SARD_LOG_INFO : SARD_LOG_WARNING,
                    "%s '%s': the tactic %s is dropped for this shape: %s", task->node->op_type,
                    task->node->name, tactic_names[task->choice.tactic], reason.message);
        *task->has_failed = true;
    }
    work.variant = task->fallback.variant;
    return tactic_run(runtime->queue, task->fallback.tactic, &work, NULL, error);
}

static void collect(binder *b, tactic_table *choices, const tactic_task *task) {
    tuned_problem problem = {
        .work = task->work, .op_type = task->node->op_type, .node_name = task->node->name};
    for (int i = 0; i < MAX_POINTERS; i++) {
        const tensor *t = task->tensors[i];
        operand_extent *operand = &problem.operands[i];
        operand->type = t ? t->type : SARD_TYPE_UNKNOWN;
        if (t && tensor_count(t) > 0)
            tensor_extent(t, &operand->first, &operand->size);
    }
    if (!tactic_table_add(choices, &problem))
        binder_fail_memory(b);
}

static size_t workspace_for(const gpu_device *gpu, gpu_matmul work, tactic_choice choice) {
    size_t size = 0;
    work.variant = choice.variant;
    tactic_for(gpu, &work, choice.tactic)->accepts(gpu, &work, &size);
    return size;
}

static void emit(binder *b, const tactic_table *choices, tactic_task *task, double flops) {
    const gpu_tactic *tactic = tactic_for(choices->gpu, &task->work, task->choice.tactic);
    task->fallback = task->choice;
    if (is_library(tactic)) {
        const tuned_problem *known = tactic_table_find(choices, &task->work);
        task->recording = known ? known->recording : NULL;
        task->fallback = tactic_table_choose(choices, &task->work, LIBRARY_TACTICS);
    }
    int64_t workspace = max_i64((int64_t)workspace_for(choices->gpu, task->work, task->choice),
                                (int64_t)workspace_for(choices->gpu, task->work, task->fallback));
    if (workspace > 0)
        task->workspace = binder_scratch(b, SARD_UINT8, workspace + DEVICE_ALIGNMENT);
    task->has_failed = binder_allocate(b, 1, sizeof(bool));
    const char *name = tactic->kernel_name ? tactic->kernel_name(choices->gpu, &task->work)
                                           : tactic_names[task->choice.tactic];
    if (is_library(tactic) && !task->recording && !choices->may_capture)
        binder_emit_launch_outside_graph(b, name, run_task, task, sizeof *task, flops);
    else
        binder_emit_launch(b, name, run_task, task, sizeof *task, flops);
}

bool gpu_emit_tactic(binder *b, const step *s, const gpu_task *work, const gpu_matmul *problem) {
    tactic_table *choices = s->provider->tactics;
    if (!choices || binder_has_failed(b))
        return false;
    tactic_task task = {.node = s->nodes[0], .work = *problem, .is_forced = choices->is_forced};
    task.work.allows_tf32 = choices->allows_tf32;
    for (int i = 0; i < MAX_POINTERS; i++) {
        const tensor *t = task.tensors[i] = work->tensors[i];
        if (t && !gpu_is_addressable(t))
            return false;
        if (t && binder_offset(t) % LIBRARY_ALIGNMENT != 0)
            task.work.misaligned |= 1 << i;
    }
    if (choices->is_collecting) {
        if (!problem->attention.has_spans) /* a trial could not make up its lengths */
            collect(b, choices, &task);
        return false;
    }
    task.choice = tactic_table_choose(choices, &task.work, 0);
    if (task.choice.tactic == TACTIC_TILED)
        return false;
    emit(b, choices, &task, work->flops);
    return true;
}
