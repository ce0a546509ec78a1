#include "base/walk.h"
#include "ops/core/builder.h"
#include "ops/index/order.h"
#include "ops/index/positions.h"

#include <string.h>

typedef struct top_k_parameters {
    int64_t axis, largest, sorted; /* the results are always sorted */
} top_k_parameters;

static const attribute_rule top_k_attributes[] = {
    RULE(top_k_parameters, axis, INT, .integer = -1),
    RULE(top_k_parameters, largest, INT, .integer = 1),
    RULE(top_k_parameters, sorted, INT, .integer = 1),
    {0},
};

static sard_status top_k_upgrade(builder *b, node *n) {
    const attribute *k = node_attribute(n, "k");
    if (n->opset >= 10 || !k || k->kind != ATTRIBUTE_INT)
        return SARD_OK;
    if (!node_resize_inputs(n, 2))
        return fail_memory(b->error);
    node_set_input(n, 1, build_ints(b, &k->integer, 1));
    node_remove_attribute(n, "k");
    return b->status;
}

static sard_status top_k_infer(const op_call *call) {
    const tensor *x = call->inputs[0];
    int axis;
    dim_list given;
    TRY(op_axis(call, ((const top_k_parameters *)call->parameters)->axis, x->rank, &axis));
    TRY(op_expect_scalar(call, 1));
    TRY(op_dims(call, 1, &given));
    dim k = given.items[0];
    if (given.is_constant && (k < 0 || (dim_is_constant(x->shape[axis]) && k > x->shape[axis])))
        return op_fail(call, "k is %" PRId64 ", but must be from 0 to the size of axis %d of %s", k,
                       axis, SHAPE_OF(x));
    TRY(op_infer_same(call));
    for (int i = 0; i < call->output_count; i++)
        call->outputs[i]->shape[axis] = k;
    return SARD_OK;
}

typedef struct candidate {
    int64_t key, index;
} candidate;

/* Of equal elements, the earlier one ranks higher. */
static bool ranks_lower(candidate a, candidate b) {
    /* Ties are rare enough for a branch, and the other outcome then needs none. */
    return __builtin_expect(a.key == b.key, 0) ? a.index > b.index : a.key < b.key;
}

/* Puts `item` at `place` or below, in a heap whose root ranks lowest. */
static void sift_down(candidate *heap, int64_t count, int64_t place, candidate item) {
    for (int64_t child; (child = 2 * place + 1) < count; place = child) {
        if (child + 1 < count)
            child += ranks_lower(heap[child + 1], heap[child]);
        if (!ranks_lower(heap[child], item))
            break;
        heap[place] = heap[child];
    }
    heap[place] = item;
}

typedef struct top_k_job {
    const op_call *call;
    int64_t length, inner, k;
    int64_t flip;     /* all ones to reverse the order */
    candidate *heaps; /* k for each row */
} top_k_job;

/* Whether a chunk of float32 may hold something better than `lowest`. Late chunks rarely do, and
 * this test vectorises. */
static bool may_improve(const top_k_job *job, const float *numbers, int64_t count,
                        const void *lowest) {
    if (count < KEY_CHUNK)
        return true;
    float sign = job->flip ? -1 : 1, bar = sign * *(const float *)lowest;
    int found = 0;
    for (int i = 0; i < KEY_CHUNK; i++)
        found |= !(sign * numbers[i] <= bar);
    return found != 0;
}

/* Offers the heap a chunk of float32, of which only those that may beat its root get a key. */
static void offer_floats(const top_k_job *job, const float *row, const float *numbers,
                         int64_t first, int64_t count, candidate *heap) {
    float sign = job->flip ? -1 : 1, bar = sign * row[heap[0].index * job->inner];
    for (int64_t i = 0, key; i < count; i++) {
        if (sign * numbers[i] <= bar)
            continue;
        order_keys(SARD_FLOAT32, &numbers[i], 1, &key);
        if ((key ^ job->flip) > heap[0].key)
            sift_down(heap, job->k, 0, (candidate){key ^ job->flip, first + i});
        bar = sign * row[heap[0].index * job->inner];
    }
}

/* One long row can take seconds. */
static bool must_stop(const top_k_job *job, int64_t position, int worker) {
    return position > 0 && position % ((int64_t)KEY_CHUNK * 64) == 0 &&
           task_should_stop(job->call->runtime->pool, worker);
}

/* Leaves the row's k best in `heap`, best first. Most elements cost one comparison. Returns false
 * when the run must stop. */
static bool select_best(const top_k_job *job, const char *row, candidate *heap, int worker) {
    sard_type type = job->call->inputs[0]->type;
    int64_t k = job->k, keys[KEY_CHUNK];
    for (int64_t first = 0; first < job->length; first += KEY_CHUNK) {
        if (must_stop(job, first, worker))
            return false;
        int64_t count = min_i64(KEY_CHUNK, job->length - first), i = 0;
        union {
            float floats[KEY_CHUNK];
            int64_t widest[KEY_CHUNK];
        } staged;
        copy_strided(&staged, 1, row + type_bytes(type, first * job->inner), job->inner, count,
                     type_size(type));
        if (first >= k && type == SARD_FLOAT32) {
            if (may_improve(job, staged.floats, count,
                            row + type_bytes(type, heap[0].index * job->inner)))
                offer_floats(job, (const float *)row, staged.floats, first, count, heap);
            continue;
        }
        order_keys(type, &staged, count, keys);
        for (; i < count && first + i < k; i++) /* the heap is built from its leaves up */
            sift_down(heap, k, k - 1 - first - i, (candidate){keys[i] ^ job->flip, first + i});
        for (; i < count; i++)
            if ((keys[i] ^ job->flip) > heap[0].key)
                sift_down(heap, k, 0, (candidate){keys[i] ^ job->flip, first + i});
    }
    for (int64_t last = k - 1; last > 0; last--) {
        if (must_stop(job, last, worker))
            return false;
        candidate lowest = heap[0];
        sift_down(heap, last, 0, heap[last]);
        heap[last] = lowest;
    }
    return true;
}

static void top_k_rows(const void *arguments, int64_t begin, int64_t end, int worker) {
    const top_k_job *job = arguments;
    const op_call *call = job->call;
    int64_t inner = job->inner, size = (int64_t)type_size(call->inputs[0]->type);
    for (int64_t row = begin; row < end; row++) {
        const char *x = (const char *)call->inputs[0]->data +
                        (row / inner * job->length * inner + row % inner) * size;
        candidate *best = job->heaps + row * job->k;
        if (!select_best(job, x, best, worker))
            return;
        int64_t place = row / inner * job->k * inner + row % inner;
        for (int64_t i = 0; i < job->k; i++, place += inner) {
            memcpy((char *)call->outputs[0]->data + place * size, x + best[i].index * inner * size,
                   (size_t)size);
            ((int64_t *)call->outputs[1]->data)[place] = best[i].index;
        }
    }
}

static sard_status top_k_compute(const op_call *call) {
    const top_k_parameters *parameters = call->parameters;
    const tensor *x = call->inputs[0], *y = call->outputs[0];
    int axis = axis_from_start(parameters->axis, x->rank);
    top_k_job job = {.call = call,
                     .length = x->shape[axis],
                     .inner = tensor_span(x, axis + 1, x->rank),
                     .k = y->shape[axis],
                     .flip = parameters->largest ? 0 : -1,
                     .heaps = op_scratch(call, tensor_count(y), sizeof(candidate))};
    if (!job.heaps)
        return fail_memory(call->error);
    parallel_ranges(call->runtime->pool, tensor_count(y) / job.k, divide_up(8192, job.length),
                    top_k_rows, &job);
    return SARD_OK;
}

const op_definition op_top_k = {
    .name = "TopK",
    .inputs = {2, 2},
    .outputs = {2, 2},
    .input_types = {TYPES_NUMERIC, TYPE(INT64)},
    .output_types = {LIKE(0), TYPE(INT64)},
    .host_inputs = INPUT(1), /* k decides the output's shape */
    .rows = ROWS_ALONG_AXIS,
    .attributes = top_k_attributes,
    .upgrade = top_k_upgrade,
    .infer = top_k_infer,
    .compute = top_k_compute,
};
