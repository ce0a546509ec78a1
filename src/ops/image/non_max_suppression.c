#include "ops/core/op.h"

#include <math.h>

typedef struct suppression_parameters {
    int64_t center_point_box;
} suppression_parameters;

static const attribute_rule suppression_attributes[] = {
    RULE(suppression_parameters, center_point_box, INT),
    {0},
};

enum {
    BOXES,
    SCORES,
    MOST_PER_CLASS,
    IOU_THRESHOLD,
    SCORE_THRESHOLD
};

static sard_status suppression_infer(const op_call *call) {
    const tensor *scores = call->inputs[SCORES];
    int64_t format = ((const suppression_parameters *)call->parameters)->center_point_box;
    if (format != 0 && format != 1)
        return op_fail(call, "center_point_box is %" PRId64 ", but must be 0 or 1", format);
    TRY(op_expect_rank(call, SCORES, 3, 3));
    if (scores->rank == 3)
        TRY(op_expect_shape(call, BOXES, 3, (dim[]){scores->shape[0], scores->shape[2], 4}));
    for (int i = MOST_PER_CLASS; i < call->input_count; i++)
        if (call->inputs[i] && (call->inputs[i]->rank != 1 || call->inputs[i]->shape[0] != 0))
            TRY(op_expect_scalar(call, i));
    tensor_set_shape(call->outputs[0], 2, (dim[]){dim_fresh(call->dims), 3});
    return SARD_OK;
}

typedef struct box {
    float low[2], high[2];
} box;

typedef struct suppression {
    thread_pool *pool;
    const box *boxes;
    const float *scores, *score_threshold;
    float iou_threshold;
    int64_t classes, box_count, most;
    int64_t *heaps;          /* `box_count` for each worker */
    int64_t *kept, *lengths; /* for each class of each sample, `most` boxes and one length */
} suppression;

static box read_box(const float *numbers, bool is_centered) {
    box result;
    for (int i = 0; i < 2; i++) {
        float a = numbers[i], b = numbers[2 + i];
        result.low[i] = is_centered ? a - b / 2 : a < b ? a : b;
        result.high[i] = is_centered ? a + b / 2 : a < b ? b : a;
    }
    return result;
}

static float area(const box *b) {
    return (b->high[0] - b->low[0]) * (b->high[1] - b->low[1]);
}

static bool overlap_exceeds(const box *a, const box *b, float threshold) {
    box both;
    for (int i = 0; i < 2; i++) {
        both.low[i] = a->low[i] > b->low[i] ? a->low[i] : b->low[i];
        both.high[i] = a->high[i] < b->high[i] ? a->high[i] : b->high[i];
        if (both.high[i] <= both.low[i])
            return false;
    }
    return area(&both) / (area(a) + area(b) - area(&both)) > threshold;
}

static bool ranks_before(const float *scores, int64_t a, int64_t b) {
    return scores[a] > scores[b] || (scores[a] == scores[b] && a < b);
}

static void sift_down(const float *scores, int64_t *heap, int64_t count, int64_t at) {
    int64_t moving = heap[at];
    for (int64_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && ranks_before(scores, heap[child + 1], heap[child]);
        if (!ranks_before(scores, heap[child], moving))
            break;
        heap[at] = heap[child];
    }
    heap[at] = moving;
}

/* A heap, because the search mostly ends long before the candidates do. */
static void suppress_class(const void *arguments, int64_t index, int worker) {
    const suppression *job = arguments;
    const float *scores = job->scores + index * job->box_count;
    const box *boxes = job->boxes + index / job->classes * job->box_count;
    int64_t *heap = job->heaps + worker * job->box_count, *kept = job->kept + index * job->most;
    int64_t count = 0, length = 0;
    for (int64_t i = 0; i < job->box_count; i++)
        if (job->score_threshold ? scores[i] > *job->score_threshold : !isnan(scores[i]))
            heap[count++] = i;
    for (int64_t i = count / 2 - 1; i >= 0; i--)
        sift_down(scores, heap, count, i);
    while (count > 0 && length < job->most) {
        if (count % 256 == 0 && task_should_stop(job->pool, worker))
            break;
        int64_t best = heap[0], rival = 0;
        heap[0] = heap[--count];
        sift_down(scores, heap, count, 0);
        while (rival < length &&
               !overlap_exceeds(&boxes[best], &boxes[kept[rival]], job->iou_threshold))
            rival++;
        if (rival == length)
            kept[length++] = best;
    }
    job->lengths[index] = length;
}

/* NULL for an input that is left out or empty. */
static const void *optional_number(const op_call *call, int index) {
    const tensor *input = op_input(call, index);
    return input && tensor_count(input) > 0 ? input->data : NULL;
}

static sard_status write_selected(const op_call *call, const suppression *job, int64_t lists) {
    tensor *y = call->outputs[0];
    tensor_set_shape(y, 2, (int64_t[]){0, 3});
    for (int64_t list = 0; list < lists; list++)
        y->shape[0] += job->lengths[list];
    TRY(op_allocate(call, 0));
    int64_t *row = y->data;
    for (int64_t list = 0; list < lists; list++) {
        for (int64_t i = 0; i < job->lengths[list]; i++, row += 3) {
            row[0] = list / job->classes;
            row[1] = list % job->classes;
            row[2] = job->kept[list * job->most + i];
        }
    }
    return SARD_OK;
}

static double suppression_work(const op_call *call) {
    const tensor *scores = call->inputs[SCORES];
    return (double)tensor_count(scores) * (double)scores->shape[2];
}

static sard_status suppression_compute(const op_call *call) {
    const tensor *scores = call->inputs[SCORES];
    const int64_t *most = optional_number(call, MOST_PER_CLASS);
    const float *iou_threshold = optional_number(call, IOU_THRESHOLD);
    suppression job = {.pool = call->runtime->pool,
                       .scores = scores->data,
                       .score_threshold = optional_number(call, SCORE_THRESHOLD),
                       .iou_threshold = iou_threshold ? *iou_threshold : 0,
                       .classes = scores->shape[1],
                       .box_count = scores->shape[2],
                       .most = most ? clamp_i64(*most, 0, scores->shape[2]) : 0};
    if (!(job.iou_threshold >= 0 && job.iou_threshold <= 1))
        return op_fail(call, "iou_threshold is %g, but must be from 0 to 1", job.iou_threshold);
    int64_t lists = job.most ? tensor_span(scores, 0, 2) : 0;
    int64_t all_boxes = scores->shape[0] * job.box_count;
    box *boxes = op_scratch(call, all_boxes, sizeof(box));
    job.boxes = boxes;
    job.heaps = op_scratch(call, lists ? job.pool->threads * job.box_count : 0, sizeof(int64_t));
    job.kept = op_scratch(call, lists * job.most, sizeof(int64_t));
    job.lengths = op_scratch(call, lists, sizeof(int64_t));
    if (!boxes || !job.heaps || !job.kept || !job.lengths)
        return fail_memory(call->error);
    for (int64_t i = 0; i < all_boxes; i++)
        boxes[i] = read_box((const float *)call->inputs[BOXES]->data + 4 * i,
                            ((const suppression_parameters *)call->parameters)->center_point_box);
    parallel_for(job.pool, lists, suppress_class, &job);
    return write_selected(call, &job, lists);
}

const op_definition op_non_max_suppression = {
    .name = "NonMaxSuppression",
    .since = 10,
    .inputs = {2, 5},
    .outputs = {1, 1},
    .input_types = {TYPE(FLOAT32), TYPE(FLOAT32), TYPE(INT64), TYPE(FLOAT32)},
    .output_types = {TYPE(INT64)},
    .flags = OP_ANY_RANK | OP_DYNAMIC,
    .attributes = suppression_attributes,
    .infer = suppression_infer,
    .work = suppression_work,
    .compute = suppression_compute,
};
