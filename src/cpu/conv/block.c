/* A depthwise or grouped convolution with the pointwise ones before and after it, as in an inverted
 * residual block, run over bands of rows. The wide activations between them then never leave the
 * cache. A mean over the image may stand in place of the last. The arithmetic and the packed
 * weights are those of the separate steps, which run when a guard fails or the image is small. */
#include "cpu/conv/convolution.h"
#include "cpu/conv/depthwise_kernels.h"
#include "cpu/matmul/gemm.h"
#include "cpu/steps.h"

enum {
    EXPAND,
    DEPTHWISE,
    PROJECT,
    SQUEEZE,
    PARTS
};

enum {
    LEAST_BAND_PIXELS = 96,    /* so that the weights are worth reading */
    LEAST_ROWS = 7,            /* in one thread's share, since shares overlap */
    MOST_SHARE_PIXELS = 16384, /* so that a cancelled run does not linger */
    /* Sharing the channels pays if a fifth of the lines would be repeated, and may idle a tenth. */
    LINES_PER_REPEAT = 5,
    BUSY_PER_IDLE = 10
};

typedef struct block_parameters {
    int32_t node_counts[PARTS]; /* 0 for a part that is not there */
    convolution_parameters parts[PARTS];
} block_parameters;

typedef struct block_task {
    const provider *cpu;
    const tensor *x, *y;
    const tensor *line_sums; /* for the mean, or NULL */
    const tensor *buffers;   /* for each worker: a ring of expanded lines, then a band to project */
    conv_geometry geometry;  /* of the depthwise convolution */
    int64_t input_channels, output_channels, group_size;
    int64_t band_rows, ring_lines, buffer_size;
    int64_t shares;         /* of a sample's rows, or else of its channels */
    int64_t share_channels; /* 0 if the rows are shared */
    const float *weights[PARTS];
    bound_epilogue epilogues[PARTS];
} block_task;

/* The caller adds where A and C lie. */
static gemm_block pointwise_block(const block_task *task, int part, int64_t row, int64_t rows) {
    int64_t depth = part == EXPAND ? task->input_channels : task->geometry.channels;
    int64_t columns = part == EXPAND ? task->geometry.channels : task->output_channels;
    return (gemm_block){.rows = rows,
                        .columns = columns,
                        .taps = 1,
                        .depth = depth,
                        .a_stride = depth,
                        .b = task->weights[part],
                        .c_stride = columns,
                        .epilogue = &task->epilogues[part],
                        .row = row};
}

/* Expands the sample's lines from `line` up to `end` into the ring, for the job's channels. */
static void expand_lines(const block_task *task, const depthwise_row *job, const float *x,
                         float *ring, int64_t line, int64_t end) {
    int64_t width = task->geometry.width.input, channels = task->geometry.channels;
    for (int64_t count; line < end; line += count) {
        int64_t place = line % task->ring_lines;
        count = min_i64(end - line, task->ring_lines - place);
        gemm_block block = pointwise_block(task, EXPAND, line * width, count * width);
        block.a = x + line * width * task->input_channels;
        block.column = job->first_channel;
        block.columns = job->end_channel - block.column;
        block.b += block.column * block.depth;
        block.c = ring + place * width * channels + block.column;
        gemm_fetch_next_rows(&block, block.a, task->geometry.height.input * width);
        KERNELS(gemm, task->cpu)->multiply(&block);
    }
}

static void sum_line(const block_task *task, const depthwise_row *job) {
    int64_t line = job->first_pixel / job->end, first = job->first_channel;
    KERNELS(depthwise, task->cpu)
        ->sum_pixels(job->y + job->first_pixel * job->channels + first, job->end, job->channels,
                     job->end_channel - first, 1,
                     (float *)task->line_sums->data + line * job->channels + first);
}

static void run_share(const void *arguments, int64_t index, int worker) {
    const block_task *task = arguments;
    const window_axis *height = &task->geometry.height, *width = &task->geometry.width;
    int64_t sample = index / task->shares, share = index % task->shares, expanded = 0;
    int64_t line_size = width->input * task->geometry.channels;
    int64_t first = height->output * share / task->shares;
    int64_t last = height->output * (share + 1) / task->shares;
    const float *x =
        (float *)task->x->data + sample * height->input * width->input * task->input_channels;
    float *ring = worker_memory(task->buffers, worker);
    float *y = task->y->data, *band = ring + task->ring_lines * line_size;
    depthwise_row job = {.width = width,
                         .end = width->output,
                         .channels = task->geometry.channels,
                         .end_channel = task->geometry.channels,
                         .group_size = task->group_size,
                         .weights = task->weights[DEPTHWISE],
                         .y = task->weights[PROJECT] ? band : y,
                         .epilogue = &task->epilogues[DEPTHWISE]};
    if (task->share_channels) {
        first = 0;
        last = height->output;
        job.first_channel = share * task->share_channels;
        job.end_channel = min_i64(job.first_channel + task->share_channels, job.channels);
    }
    for (int64_t row = first, rows; row < last; row += rows) {
        rows = divide_up(last - row, divide_up(last - row, task->band_rows));
        int64_t first_pixel = (sample * height->output + row) * width->output;
        if (task->weights[EXPAND]) {
            int64_t top = row * height->stride - height->pad_begin;
            int64_t end =
                min_i64(height->input, top + (rows - 1) * height->stride + height->kernel);
            expand_lines(task, &job, x, ring, max_i64(expanded, top), end);
            expanded = max_i64(end, 0);
        }
        for (int64_t i = 0; i < rows; i++) {
            int64_t top = depthwise_row_start(&job, height, row + i);
            for (int64_t r = 0; r < job.kernel_rows; r++)
                job.lines[r] = task->weights[EXPAND]
                                   ? ring + (top + r) % task->ring_lines * line_size
                                   : x + (top + r) * line_size;
            job.first_pixel = (task->weights[PROJECT] ? 0 : first_pixel) + i * width->output;
            depthwise_run_row(KERNELS(depthwise, task->cpu), &job);
            if (task->line_sums)
                sum_line(task, &job);
        }
        if (!task->weights[PROJECT])
            continue;
        gemm_block block = pointwise_block(task, PROJECT, first_pixel, rows * width->output);
        block.a = band;
        block.c = y + first_pixel * task->output_channels;
        KERNELS(gemm, task->cpu)->multiply(&block);
    }
}

static sard_status run_block(const void *arguments, op_runtime *runtime, sard_error *error) {
    (void)error;
    const block_task *task = arguments;
    parallel_for(runtime->pool, task->geometry.batch * task->shares, run_share, task);
    return SARD_OK;
}

/* Shares of the rows each expand some lines of their neighbours too. Where those are many, and
 * nothing in the block mixes the channels again, the threads share the channels if that is even. */
static bool share_channels(block_task *task, int threads) {
    const conv_geometry *g = &task->geometry;
    int64_t shares = divide_up(threads, g->batch);
    int64_t repeated_lines = (shares - 1) * (g->height.kernel - g->height.stride);
    int64_t channels = round_up(divide_up(g->channels, shares), KERNELS(gemm, task->cpu)->panel);
    int64_t count = divide_up(g->channels, channels);
    int64_t longest = divide_up(g->batch * count, threads) * channels;
    if (task->group_size > 1 || repeated_lines * LINES_PER_REPEAT < g->height.input ||
        longest * threads - g->batch * g->channels > g->batch * g->channels / BUSY_PER_IDLE ||
        g->height.output * g->width.output > MOST_SHARE_PIXELS)
        return false;
    task->shares = count;
    task->share_channels = channels;
    return true;
}

static bool share_rows(block_task *task, int threads) {
    const conv_geometry *g = &task->geometry;
    int64_t rows = g->height.output, pixels = rows * g->width.output;
    if (pixels < 2 * (int64_t)LEAST_BAND_PIXELS || g->batch * (rows / LEAST_ROWS) < threads)
        return false;
    task->shares = round_up(max_i64(1, pixels / MOST_SHARE_PIXELS), divide_up(threads, g->batch));
    task->shares = clamp_i64(task->shares, 1, rows);
    return true;
}

/* Returns false when bands would not pay. */
static bool choose_bands(block_task *task, bool expands, bool projects, int threads) {
    const conv_geometry *g = &task->geometry;
    if (g->height.dilation != 1 || g->height.input == 0 || g->width.input == 0 ||
        g->height.stride > g->height.kernel || g->batch * g->height.output * g->width.output == 0 ||
        !((expands && !projects && share_channels(task, threads)) || share_rows(task, threads)))
        return false;
    task->band_rows = min_i64(divide_up(LEAST_BAND_PIXELS, g->width.output), g->height.output);
    task->ring_lines = expands ? (task->band_rows - 1) * g->height.stride + g->height.kernel : 0;
    int64_t band_pixels = projects ? task->band_rows * g->width.output : 0;
    task->buffer_size =
        round_up((task->ring_lines * g->width.input + band_pixels) * g->channels, 16);
    return true;
}

static sard_status bind_separately(binder *b, const step *parts) {
    for (int i = 0; i < PARTS; i++)
        if (parts[i].node_count)
            TRY(binder_bind_part(b, &parts[i]));
    return SARD_OK;
}

static sard_status block_bind(binder *b, const step *s) {
    block_parameters *parameters = s->parameters;
    static const step_kind *const kinds[PARTS] = {&cpu_conv, &cpu_conv_depthwise, &cpu_conv,
                                                  &cpu_squeeze};
    step parts[PARTS];
    for (int i = 0, used = 0; i < PARTS; used += parameters->node_counts[i++])
        parts[i] = (step){.provider = s->provider,
                          .kind = kinds[i],
                          .nodes = s->nodes + used,
                          .node_count = parameters->node_counts[i],
                          .parameters = &parameters->parts[i]};
    bool expands = parts[EXPAND].node_count, projects = parts[PROJECT].node_count;
    const node *middle = parts[DEPTHWISE].nodes[0];
    const step *last = &parts[projects ? PROJECT : DEPTHWISE];
    block_task task = {.cpu = s->provider,
                       .group_size = binder_peek(b, middle->inputs[1])->shape[1]};
    TRY(conv_geometry_measure(b, middle, binder_peek(b, middle->inputs[1])->shape + 2,
                              &task.geometry));
    bool fits = (!expands || varies_only_by_channel(b, &parts[EXPAND])) &&
                (!projects || varies_only_by_channel(b, &parts[DEPTHWISE]));
    if (!fits || !choose_bands(&task, expands, projects, binder_threads(b))) {
        decline_fusion(s->kind->name, middle,
                       fits ? "bands of rows do not pay for this image, window and thread count"
                            : "an epilogue inside the block varies by more than the channel");
        return bind_separately(b, parts);
    }

    task.x = read_channels_last(b, s->nodes[0]->inputs[0]);
    task.buffers = binder_worker_space(b, (size_t)task.buffer_size * sizeof(float));
    int fused_nodes = 0;
    double flops = 0;
    for (int i = 0; i <= PROJECT; i++) {
        if (!parts[i].node_count)
            continue;
        const node *n = parts[i].nodes[0];
        task.weights[i] = binder_weights(b, parameters->parts[i].weights);
        flops += convolution_flops(binder_peek(b, n->outputs[0]), binder_peek(b, n->inputs[1]));
        if (&parts[i] == last)
            task.y = convolution_bind_epilogue(b, last, &task.epilogues[i], &fused_nodes);
        else
            task.epilogues[i] = convolution_bind_band_epilogue(b, &parts[i]);
    }
    task.input_channels = task.x->shape[1];
    task.output_channels = binder_peek(b, last->nodes[0]->outputs[0])->shape[1];
    const node *pool = parts[SQUEEZE].node_count ? parts[SQUEEZE].nodes[0] : NULL;
    if (pool && fused_nodes == last->node_count && can_squeeze(b, pool))
        task.line_sums = binder_scratch(b, SARD_FLOAT32, tensor_span(task.y, 0, 3));
    binder_emit(b, "conv_block", run_block, &task, sizeof task, flops);
    if (task.line_sums)
        squeeze_lines(b, s->provider, pool, task.line_sums);
    TRY(binder_bind_unfused(b, last, fused_nodes));
    return pool && !task.line_sums ? binder_bind_part(b, &parts[SQUEEZE]) : SARD_OK;
}

static bool is_grouped(const node *n) {
    return is_constant_convolution(n) && node_int(n, "group") > 1;
}

/* The convolution that could be the block's next part after part number `index`, or NULL. */
static node *next_convolution(const preparer *p, const step *part, int index) {
    const value *result = step_last_node(part)->outputs[0];
    node *next = fusible_reader(p, cpu_conv_block.name, result,
                                index == EXPAND ? is_grouped : is_pointwise_convolution);
    return next && next->inputs[0] == result ? next : NULL;
}

/* Lets the separate step kinds claim the parts, then takes their nodes into one step. */
static sard_status block_claim(preparer *p, node *n) {
    const step *parts[PARTS] = {0};
    node *next = p->fuses && is_constant_convolution(n) ? n : NULL;
    for (int i = is_pointwise_convolution(n) ? EXPAND : DEPTHWISE; next && i <= PROJECT; i++) {
        TRY((i == DEPTHWISE ? &cpu_conv_depthwise : &cpu_conv)->claim(p, next));
        parts[i] = preparer_step_of(p, next);
        next = parts[i] && i < PROJECT ? next_convolution(p, parts[i], i) : NULL;
    }
    node *pool = parts[DEPTHWISE] && !parts[PROJECT]
                     ? squeeze_of(p, step_last_node(parts[DEPTHWISE])->outputs[0])
                     : NULL;
    if (!parts[DEPTHWISE] || (!parts[EXPAND] && !parts[PROJECT] && !pool))
        return SARD_OK;
    step *s = preparer_add_step(p, &cpu_conv_block, n, sizeof(block_parameters));
    if (!s)
        return fail_memory(p->error);
    block_parameters *parameters = s->parameters;
    for (int i = 0; i < PARTS; i++) {
        if (!parts[i])
            continue;
        parameters->node_counts[i] = parts[i]->node_count;
        parameters->parts[i] = *(const convolution_parameters *)parts[i]->parameters;
        for (int k = parts[i]->nodes[0] == n; k < parts[i]->node_count; k++)
            TRY(preparer_take(p, s, parts[i]->nodes[k]));
    }
    parameters->node_counts[SQUEEZE] = pool != NULL;
    return pool ? preparer_take(p, s, pool) : SARD_OK;
}

const step_kind cpu_conv_block = {.name = "conv_block", .claim = block_claim, .bind = block_bind};
