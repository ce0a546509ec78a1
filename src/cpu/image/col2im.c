/* Col2Im of float32. Each plane is summed in float64. */
#include "cpu/reduce/wide_kernels.h"
#include "cpu/steps.h"
#include "ops/nn/conv_transpose.h"

#include <string.h>

enum {
    LONG_STRIDE = 16, /* from which a whole run would push its sums out of the cache */
    SHORT_PIECE = 8,
    MOST_RUNS = 1 << 18,
    LARGEST_PLANE = 1 << 24
};

typedef struct fold_task {
    const struct wide_kernels *kernels;
    const tensor *x, *y, *sums;
    scatter_run *runs; /* the same for every plane; `from` counts from its first element */
    int64_t run_count, input_size, output_size;
    int64_t longest_run, piece; /* every run gives one piece before any gives its next */
} fold_task;

static void fold_planes(const void *arguments, int64_t begin, int64_t end, int worker) {
    const fold_task *task = arguments;
    double *sums = worker_memory(task->sums, worker);
    for (int64_t plane = begin; plane < end; plane++) {
        const float *x = (float *)task->x->data + plane * task->input_size;
        memset(sums, 0, (size_t)task->output_size * sizeof *sums);
        for (int64_t first = 0; first < task->longest_run; first += task->piece)
            for (const scatter_run *run = task->runs; run < task->runs + task->run_count; run++)
                if (first < run->count)
                    task->kernels->accumulate(sums + run->to + first * run->to_step, run->to_step,
                                              x + run->from + first,
                                              min_i64(task->piece, run->count - first));
        elements_write_float64(SARD_FLOAT32, task->y->data, plane * task->output_size,
                               task->output_size, sums);
    }
}

static sard_status col2im_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    op_call call = binder_call(b, n);
    window w;
    TRY(col2im_window(&call, &w));
    const tensor *x = call.inputs[0], *y = call.outputs[0];
    int64_t taps = x->shape[1] / y->shape[1], blocks = x->shape[2];
    int64_t rows = blocks ? blocks / w.axes[w.rank - 1].input : 0;
    fold_task task = {.kernels = KERNELS(wide, s->provider),
                      .input_size = taps * blocks,
                      .output_size = tensor_span(y, 2, y->rank)};
    if (rows == 0 || taps * rows > MOST_RUNS || task.output_size > LARGEST_PLANE)
        return binder_bind_plain(b, n);
    const window_axis *last = &w.axes[w.rank - 1];
    task.longest_run = last->input;
    task.piece = last->stride >= LONG_STRIDE ? SHORT_PIECE : last->input;
    task.runs = binder_allocate(b, (size_t)(taps * rows), sizeof *task.runs);
    for (int64_t i = 0; task.runs && i < taps * rows; i++) {
        scatter_run run = scatter_row(&w, i / rows, i % rows);
        run.from += i / rows * blocks;
        if (run.count > 0)
            task.runs[task.run_count++] = run;
    }
    task.x = binder_read_dense(b, n->inputs[0]);
    task.y = binder_write(b, n->outputs[0], NULL);
    task.sums = binder_worker_space(b, (size_t)task.output_size * sizeof(double));
    emit_ranges(b, "col2im", fold_planes, &task, sizeof task, tensor_span(task.y, 0, 2),
                task.input_size + task.output_size, 0);
    return SARD_OK;
}

static bool col2im_accepts(const node *n) {
    return n->op == &op_col2im && is_float32(n->inputs[0]);
}

const step_kind cpu_col2im = {.name = "col2im", .accepts = col2im_accepts, .bind = col2im_bind};
