#include "ops/transformer/attention.h"

#include <math.h>
#include <string.h>

static const attribute_rule attention_attributes[] = {
    RULE(attention_parameters, is_causal, INT),
    RULE(attention_parameters, q_num_heads, INT),
    RULE(attention_parameters, kv_num_heads, INT),
    RULE(attention_parameters, qk_matmul_output_mode, INT),
    RULE(attention_parameters, softmax_precision, INT),
    RULE(attention_parameters, scale, FLOAT),
    RULE(attention_parameters, softcap, FLOAT),
    {0},
};

static sard_status attention_setup(const node *n, void *parameters, arena *memory,
                                   sard_error *error) {
    (void)memory;
    attention_parameters *given = parameters;
    given->has_scale = node_attribute(n, "scale") != NULL;
    if (given->qk_matmul_output_mode < 0 || given->qk_matmul_output_mode > SCORES_NORMALIZED)
        return fail(error, SARD_INVALID_MODEL,
                    "qk_matmul_output_mode is %" PRId64 ", but must be from 0 to 3",
                    given->qk_matmul_output_mode);
    if (!node_input(n, ATTENTION_PAST_KEY) != !node_input(n, ATTENTION_PAST_VALUE))
        return fail(error, SARD_INVALID_MODEL, "past_key and past_value must be given together");
    return SARD_OK;
}

static sard_status check_mask(const op_call *call, const attention_geometry *g) {
    const tensor *mask = op_input(call, ATTENTION_MASK);
    if (!mask || mask->rank == 0)
        return SARD_OK;
    tensor scores;
    tensor_set_shape(&scores, 4, (dim[]){g->batch, g->query_heads, g->queries, g->keys});
    dim width = mask->shape[mask->rank - 1];
    if (dim_is_constant(width) && width < g->keys)
        scores.shape[3] = width;
    return op_expect_broadcast(call, mask, &scores);
}

sard_status attention_measure(const op_call *call, attention_geometry *geometry) {
    const attention_parameters *given = call->parameters;
    dim q[4], k[4], v[4];
    TRY(heads_shape(call, ATTENTION_QUERY, "q_num_heads", given->q_num_heads, q));
    TRY(heads_shape(call, ATTENTION_KEY, "kv_num_heads", given->kv_num_heads, k));
    TRY(heads_shape(call, ATTENTION_VALUE, "kv_num_heads", given->kv_num_heads, v));
    if (dim_differs(q[0], k[0]) || dim_differs(q[3], k[3]) || dim_differs(k[0], v[0]) ||
        dim_differs(k[1], v[1]) || dim_differs(k[2], v[2]))
        return op_fail(call, "the query %s, key %s and value %s do not match",
                       SHAPE_OF(call->inputs[0]), SHAPE_OF(call->inputs[1]),
                       SHAPE_OF(call->inputs[2]));
    if (dim_is_constant(q[1]) && dim_is_constant(k[1]) && (k[1] ? q[1] % k[1] : q[1]) != 0)
        return op_fail(call, "%" PRId64 " query heads do not split among %" PRId64 " key heads",
                       q[1], k[1]);
    TRY(op_expect_rank(call, ATTENTION_PAST_KEY, 4, 4));
    const tensor *past = op_input(call, ATTENTION_PAST_KEY);
    dim past_keys = past ? past->shape[2] : 0;
    TRY(op_expect_shape(call, ATTENTION_PAST_KEY, 4, (dim[]){k[0], k[1], past_keys, k[3]}));
    TRY(op_expect_shape(call, ATTENTION_PAST_VALUE, 4, (dim[]){k[0], k[1], past_keys, v[3]}));
    TRY(op_expect_shape(call, ATTENTION_KEY_COUNTS, 1, q));
    *geometry = (attention_geometry){
        .batch = q[0],
        .query_heads = q[1],
        .key_heads = k[1],
        .queries = q[2],
        .past_keys = past_keys,
        .keys = dim_add(call->dims, past_keys, k[2]),
        .head_size = dim_merge(q[3], k[3]),
        .value_size = v[3],
    };
    geometry->scale =
        given->has_scale ? given->scale : 1 / sqrt((double)max_i64(geometry->head_size, 1));
    return check_mask(call, geometry);
}

static sard_status attention_infer(const op_call *call) {
    attention_geometry g;
    TRY(attention_measure(call, &g));
    const dim shapes[4][4] = {
        {g.batch, g.query_heads, g.queries, g.value_size},
        {g.batch, g.key_heads, g.keys, g.head_size},
        {g.batch, g.key_heads, g.keys, g.value_size},
        {g.batch, g.query_heads, g.queries, g.keys},
    };
    for (int i = 0; i < call->output_count; i++)
        tensor_set_shape(call->outputs[i], 4, shapes[i]);
    if (call->inputs[ATTENTION_QUERY]->rank == 3)
        tensor_set_shape(
            call->outputs[0], 3,
            (dim[]){g.batch, g.queries, dim_multiply(call->dims, g.query_heads, g.value_size)});
    return SARD_OK;
}

/* The keys or the values: the past ones, then the new ones. */
typedef struct history {
    const tensor *past;
    tensor recent;
} history;

static const double *history_row(const history *rows, int64_t sample, int64_t head, int64_t token) {
    int64_t past_count = rows->past ? rows->past->shape[2] : 0;
    if (token < past_count)
        return (const double *)rows->past->data + heads_offset(rows->past, sample, head, token);
    return (const double *)rows->recent.data +
           heads_offset(&rows->recent, sample, head, token - past_count);
}

static void write_present(const history *rows, const tensor *present) {
    if (tensor_count(present) == 0)
        return;
    for (int64_t sample = 0; sample < present->shape[0]; sample++)
        for (int64_t head = 0; head < present->shape[1]; head++)
            for (int64_t token = 0; token < present->shape[2]; token++)
                memcpy((double *)present->data + heads_offset(present, sample, head, token),
                       history_row(rows, sample, head, token),
                       (size_t)present->shape[3] * sizeof(double));
}

typedef struct attention_job {
    const op_call *call;
    attention_geometry geometry;
    tensor query, output;
    history keys, values;
    double *scores; /* a row for each worker */
} attention_job;

/* `place` is the sample, the head and the query. */
static void apply_masks(const attention_job *job, const int64_t place[3], double *scores) {
    const attention_geometry *g = &job->geometry;
    const tensor *mask = op_input(job->call, ATTENTION_MASK);
    const tensor *counts = op_input(job->call, ATTENTION_KEY_COUNTS);
    int64_t visible = g->keys;
    if (((const attention_parameters *)job->call->parameters)->is_causal)
        visible = min_i64(visible, g->past_keys + place[2] + 1);
    if (counts)
        visible = min_i64(visible, ((const int64_t *)counts->data)[place[0]]);
    if (mask) {
        int64_t first = 0, width = mask->rank ? mask->shape[mask->rank - 1] : 1;
        for (int axis = 0; axis < mask->rank - 1; axis++)
            if (mask->shape[axis] != 1)
                first += place[axis + 4 - mask->rank] * mask->strides[axis];
        if (width != 1)
            visible = min_i64(visible, width);
        for (int64_t key = 0; key < visible; key++) {
            double entry = element_float64(mask->type, mask->data, first + (width == 1 ? 0 : key));
            scores[key] += mask->type != SARD_BOOL ? entry : entry != 0 ? 0 : -INFINITY;
        }
    }
    for (int64_t key = visible; key < g->keys; key++)
        scores[key] = -INFINITY;
}

static void normalize(double *scores, int64_t count) {
    double largest = -INFINITY, sum = 0;
    for (int64_t i = 0; i < count; i++)
        if (scores[i] > largest)
            largest = scores[i];
    for (int64_t i = 0; i < count; i++)
        sum += scores[i] = scores[i] == -INFINITY ? 0 : exp(scores[i] - largest);
    for (int64_t i = 0; sum != 0 && i < count; i++)
        scores[i] /= sum;
}

static void report_scores(const attention_job *job, score_stage stage, int64_t row,
                          const double *scores) {
    const attention_parameters *given = job->call->parameters;
    int64_t count = job->geometry.keys;
    if (job->call->output_count > 3 && given->qk_matmul_output_mode == stage)
        memcpy((double *)job->call->outputs[3]->data + row * count, scores,
               (size_t)count * sizeof *scores);
}

static void attend(const void *arguments, int64_t row, int worker) {
    const attention_job *job = arguments;
    const attention_geometry *g = &job->geometry;
    double softcap = ((const attention_parameters *)job->call->parameters)->softcap;
    int64_t token = row % g->queries, head = row / g->queries % g->query_heads;
    int64_t sample = row / g->queries / g->query_heads;
    int64_t key_head = head / (g->query_heads / g->key_heads);
    double *scores = job->scores + worker * g->keys;

    const double *query =
        (const double *)job->query.data + heads_offset(&job->query, sample, head, token);
    for (int64_t key = 0; key < g->keys; key++) {
        const double *vector = history_row(&job->keys, sample, key_head, key);
        double sum = 0;
        for (int64_t i = 0; i < g->head_size; i++)
            sum += query[i] * vector[i];
        scores[key] = sum * g->scale;
    }
    report_scores(job, SCORES_SCALED, row, scores);
    for (int64_t key = 0; softcap > 0 && key < g->keys; key++)
        scores[key] = softcap * tanh(scores[key] / softcap);
    report_scores(job, SCORES_CAPPED, row, scores);
    apply_masks(job, (int64_t[]){sample, head, token}, scores);
    report_scores(job, SCORES_MASKED, row, scores);
    normalize(scores, g->keys);
    report_scores(job, SCORES_NORMALIZED, row, scores);

    double *output = (double *)job->output.data + heads_offset(&job->output, sample, head, token);
    memset(output, 0, (size_t)g->value_size * sizeof *output);
    for (int64_t key = 0; key < g->keys; key++) {
        const double *vector = history_row(&job->values, sample, key_head, key);
        for (int64_t i = 0; scores[key] != 0 && i < g->value_size; i++)
            output[i] += scores[key] * vector[i];
    }
}

sard_status check_key_counts(const tensor *counts, int64_t keys, sard_error *error) {
    for (int64_t sample = 0; sample < counts->shape[0]; sample++) {
        int64_t count = ((const int64_t *)counts->data)[sample];
        if (count < 0 || count > keys)
            return fail(error, SARD_INVALID_ARGUMENT,
                        "nonpad_kv_seqlen holds %" PRId64 ", but there are %" PRId64 " keys", count,
                        keys);
    }
    return SARD_OK;
}

static double attention_work(const op_call *call) {
    attention_geometry g;
    if (attention_measure(call, &g) != SARD_OK)
        return op_work_unbounded(call);
    double rows = (double)g.batch * (double)g.query_heads * (double)g.queries;
    return rows * (double)(g.keys + 1) * (double)(g.head_size + g.value_size + 8);
}

static sard_status attention_compute(const op_call *call) {
    attention_job job = {.call = call};
    const attention_geometry *g = &job.geometry;
    TRY(attention_measure(call, &job.geometry));
    job.query = heads_view(call->inputs[ATTENTION_QUERY], g->query_heads);
    job.output = heads_view(call->outputs[0], g->query_heads);
    job.keys = (history){.past = op_input(call, ATTENTION_PAST_KEY),
                         .recent = heads_view(call->inputs[ATTENTION_KEY], g->key_heads)};
    job.values = (history){.past = op_input(call, ATTENTION_PAST_VALUE),
                           .recent = heads_view(call->inputs[ATTENTION_VALUE], g->key_heads)};
    job.scores = op_scratch(call, call->runtime->pool->threads * g->keys, sizeof(double));
    if (!job.scores)
        return fail_memory(call->error);
    const tensor *counts = op_input(call, ATTENTION_KEY_COUNTS);
    if (counts)
        TRY(check_key_counts(counts, g->keys, call->error));
    if (call->output_count > 1)
        write_present(&job.keys, call->outputs[1]);
    if (call->output_count > 2)
        write_present(&job.values, call->outputs[2]);
    parallel_for(call->runtime->pool, g->batch * g->query_heads * g->queries, attend, &job);
    return SARD_OK;
}

const op_definition op_attention = {
    .name = "Attention",
    .since = 23,
    .inputs = {3, 7},
    .outputs = {1, 4},
    .input_types = {TYPES_FLOAT, LIKE(0), TYPES_FLOAT, TYPES_NUMERIC | TYPE(BOOL), LIKE(0), LIKE(2),
                    TYPE(INT64)},
    .output_types = {LIKE(0), LIKE(0), LIKE(2), LIKE(0)},
    .flags = OP_IN_FLOAT64,
    .rows = ROWS_ATTENTION,
    .attributes = attention_attributes,
    .setup = attention_setup,
    .infer = attention_infer,
    .work = attention_work,
    .compute = attention_compute,
};
