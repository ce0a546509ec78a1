/* The plain kernel of the attention operators. It gathers each head's history, the past keys and
 * then the new ones, in float64. The presents and the scores both come from that. */
#include "ops/transformer/attention.h"

#include <math.h>
#include <string.h>

void read_cached(sard_type type, const void *data, int64_t first, int64_t count, double *numbers) {
    elements_read_float64(type == SARD_UINT8 ? SARD_UINT4 : type, data, first, count, numbers);
    for (int64_t i = 0; type == SARD_UINT8 && i < count; i++)
        numbers[i] -= 8;
}

void write_cached(sard_type type, void *data, int64_t first, int64_t count, double *numbers) {
    double limit = type == SARD_UINT8 ? 8 : 128, zero = type == SARD_UINT8 ? 8 : 0;
    for (int64_t i = 0; !type_is_float(type) && i < count; i++)
        numbers[i] = fmin(fmax(nearbyint(numbers[i]), -limit), limit - 1) + zero;
    elements_write_float64(type == SARD_UINT8 ? SARD_UINT4 : type, data, first, count, numbers);
}

typedef struct history {
    const tensor *past, *scales, *present; /* each may be NULL */
    sard_type type;
    int64_t size;
    double *rows; /* [batch, key heads, slots, size], as the cache holds them */
} history;

typedef struct attention_job {
    const op_call *call;
    const attention_parameters *given;
    attention_geometry geometry;
    cache_lengths lengths; /* without `last_keys`, the new keys follow the whole past */
    head_encoding encoding;
    history histories[3]; /* by role, so the first is unused */
    int64_t slots;
    double *scratch; /* `worker_size` numbers for each worker */
    int64_t worker_size;
} attention_job;

static sample_span span_of(const attention_job *job, int64_t sample) {
    const attention_geometry *g = &job->geometry;
    if (job->lengths.last_keys)
        return cache_span(&job->lengths, sample);
    const tensor *counts = attention_operand(job->call, ATTENTION_KEY_COUNTS);
    int64_t keys = counts ? ((const int64_t *)counts->data)[sample] : g->keys;
    bool ends_at_count = counts && !attention_operand(job->call, ATTENTION_PAST_KEY);
    return (sample_span){.keys = keys,
                         .start = g->past_keys,
                         .added = g->new_keys,
                         .position = ends_at_count ? keys - g->queries : g->past_keys};
}

static double number_at(const tensor *t, int64_t index) {
    return element_float64(t->type, t->data, index);
}

static void normalize_head(double *vector, int64_t size, const tensor *weights, double epsilon) {
    double squares = 0;
    for (int64_t i = 0; i < size; i++)
        squares += vector[i] * vector[i];
    for (int64_t i = 0; i < size; i++)
        vector[i] *= number_at(weights, i) / sqrt(squares / (double)size + epsilon);
}

static void rotate_head(double *vector, const head_encoding *encoding, int64_t row) {
    int64_t pairs = encoding->cosines->shape[1];
    for (int64_t i = 0; i < pairs; i++) {
        double cosine = number_at(encoding->cosines, row * pairs + i);
        double sine = number_at(encoding->sines, row * pairs + i);
        double *real = vector + (encoding->is_interleaved ? 2 * i : i);
        double *imaginary = real + (encoding->is_interleaved ? 1 : pairs);
        double turned = cosine * *real - sine * *imaginary;
        *imaginary = sine * *real + cosine * *imaginary;
        *real = turned;
    }
}

/* Reads a query, a new key or a new value, and encodes it. `place` is its sample, head and token.
 */
static void read_head(const attention_job *job, int role, const int64_t place[3], double *vector) {
    const head_encoding *encoding = &job->encoding;
    int64_t offset;
    tensor heads = attention_heads(job->call->inputs[job->geometry.is_packed ? 0 : role],
                                   &job->geometry, role, &offset);
    offset += heads_offset(&heads, place[0], place[1], place[2]);
    elements_read_float64(heads.type, heads.data, offset, heads.shape[3], vector);
    if (role != ATTENTION_VALUE && encoding->norms[role])
        normalize_head(vector, heads.shape[3], encoding->norms[role], encoding->epsilons[role]);
    if (role != ATTENTION_VALUE && encoding->cosines)
        rotate_head(vector, encoding, rotary_row(&job->lengths, encoding, place[0], place[2]));
}

static double scale_of(const history *held, int64_t head, int64_t index) {
    return held->scales
               ? number_at(held->scales, (head * held->size + index) % tensor_count(held->scales))
               : 1;
}

/* Fills one head's history, and its part of the present. `spare` has room for two vectors. */
static void gather_head(const attention_job *job, int role, int64_t index, double *spare) {
    const attention_geometry *g = &job->geometry;
    const history *held = &job->histories[role];
    int64_t sample = index / g->key_heads, head = index % g->key_heads, size = held->size;
    sample_span span = span_of(job, sample);
    double *rows = held->rows + index * job->slots * size;
    if (held->past)
        read_cached(held->type, held->past->data, index * g->past_keys * size, span.start * size,
                    rows);
    for (int64_t token = 0; token < span.added; token++) {
        read_head(job, role, (int64_t[]){sample, head, token}, spare);
        for (int64_t i = 0; held->scales && i < size; i++)
            spare[i] = (float)(spare[i] / scale_of(held, head, i));
        write_cached(held->type, spare + size, 0, size, spare);
        read_cached(held->type, spare + size, 0, size, rows + (span.start + token) * size);
    }
    for (int64_t slot = span.dropped; held->present && slot < span.start + span.added; slot++) {
        memcpy(spare, rows + slot * size, (size_t)size * sizeof *spare);
        write_cached(held->type, held->present->data,
                     (index * g->keys + slot - span.dropped) * size, size, spare);
    }
}

static void gather(const void *arguments, int64_t index, int worker) {
    const attention_job *job = arguments;
    for (int role = ATTENTION_KEY; role <= ATTENTION_VALUE; role++)
        if (job->histories[role].size > 0)
            gather_head(job, role, index, job->scratch + worker * job->worker_size);
}

/* One query's scores, by slot. It sees the slots from `first` up to `end`. */
typedef struct score_row {
    int64_t number, place[3]; /* its sample, head and token */
    int64_t origin, first, end;
    double *scores;
} score_row;

static void find_visible_keys(const attention_job *job, score_row *row) {
    const attention_parameters *given = job->given;
    const tensor *mask = attention_operand(job->call, ATTENTION_MASK);
    sample_span span = span_of(job, row->place[0]);
    bool sees_all = given->last_query_sees_all && row->place[2] == job->geometry.queries - 1;
    int64_t end = given->is_causal && !sees_all ? span.position + row->place[2] + 1 : span.keys;
    row->origin = span.origin;
    row->first = given->has_window ? max_i64(end - given->window, 0) : 0;
    row->end = min_i64(end, span.keys);
    if (mask && mask->rank > 0 && mask->shape[mask->rank - 1] != 1)
        row->end = min_i64(row->end, mask->shape[mask->rank - 1]);
}

static void apply_mask(const attention_job *job, const score_row *row) {
    const tensor *mask = attention_operand(job->call, ATTENTION_MASK);
    int64_t first = 0, step = mask && mask->rank > 0 && mask->shape[mask->rank - 1] != 1;
    for (int axis = 0; mask && axis < mask->rank - 1; axis++)
        if (mask->shape[axis] != 1)
            first += row->place[axis + 4 - mask->rank] * mask->strides[axis];
    for (int64_t key = 0; key < job->slots; key++) {
        if (key < row->first || key >= row->end) {
            row->scores[key] = -INFINITY;
        } else if (mask) {
            double entry = number_at(mask, first + (row->origin + key) * step);
            row->scores[key] += mask->type != SARD_BOOL ? entry : entry != 0 ? 0 : -INFINITY;
        }
    }
}

/* A sink is the score of one more key, whose value is zero. */
static void normalize(double *scores, int64_t count, double sink) {
    double largest = sink;
    for (int64_t i = 0; i < count; i++)
        if (scores[i] > largest)
            largest = scores[i];
    double sum = sink == -INFINITY ? 0 : exp(sink - largest);
    for (int64_t i = 0; i < count; i++)
        sum += scores[i] = scores[i] == -INFINITY ? 0 : exp(scores[i] - largest);
    for (int64_t i = 0; sum != 0 && i < count; i++)
        scores[i] /= sum;
}

/* GroupQueryAttention reports only the keys that the query sees, and leaves zeros for the rest. */
static void report_scores(const attention_job *job, score_stage stage, const score_row *row) {
    if (job->call->output_count <= ATTENTION_SCORES || job->given->qk_matmul_output_mode != stage)
        return;
    const tensor *report = job->call->outputs[ATTENTION_SCORES];
    int64_t first = job->lengths.last_keys ? row->first : 0;
    int64_t end = job->lengths.last_keys ? row->end : job->slots;
    if (first < end)
        elements_write_float64(report->type, report->data,
                               row->number * job->geometry.score_keys + row->origin + first,
                               end - first, row->scores + first);
}

static void weigh_keys(const attention_job *job, const score_row *row, const double *query,
                       const double *keys) {
    const attention_geometry *g = &job->geometry;
    bool reports = job->call->output_count > ATTENTION_SCORES;
    int64_t first = reports ? 0 : row->first, end = reports ? job->slots : row->end;
    double softcap = job->given->softcap, *scores = row->scores;
    for (int64_t key = first; key < end; key++) {
        double sum = 0;
        for (int64_t i = 0; i < g->head_size; i++)
            sum += query[i] * keys[key * g->head_size + i];
        scores[key] = sum * g->scale;
    }
    report_scores(job, SCORES_SCALED, row);
    for (int64_t key = first; softcap > 0 && key < end; key++)
        scores[key] = softcap * tanh(scores[key] / softcap);
    report_scores(job, SCORES_CAPPED, row);
    apply_mask(job, row);
    report_scores(job, SCORES_MASKED, row);
    const tensor *sinks = attention_operand(job->call, ATTENTION_SINKS);
    double sink = job->given->smooth_softmax == 1 ? 0 : -INFINITY;
    normalize(scores, job->slots, sinks ? number_at(sinks, row->place[1]) : sink);
    report_scores(job, SCORES_NORMALIZED, row);
}

static void attend(const void *arguments, int64_t number, int worker) {
    const attention_job *job = arguments;
    const attention_geometry *g = &job->geometry;
    const history *keys = &job->histories[ATTENTION_KEY];
    const history *values = &job->histories[ATTENTION_VALUE];
    score_row row = {.number = number,
                     .place = {number / g->queries / g->query_heads,
                               number / g->queries % g->query_heads, number % g->queries},
                     .scores = job->scratch + worker * job->worker_size};
    int64_t key_head = row.place[1] / (g->query_heads / g->key_heads);
    int64_t first_slot = (row.place[0] * g->key_heads + key_head) * job->slots;
    double *vector = row.scores + job->slots;
    find_visible_keys(job, &row);
    read_head(job, ATTENTION_QUERY, row.place, vector);
    for (int64_t i = 0; i < g->head_size; i++)
        vector[i] *= scale_of(keys, key_head, i);
    weigh_keys(job, &row, vector, keys->rows + first_slot * g->head_size);

    memset(vector, 0, (size_t)g->value_size * sizeof *vector);
    for (int64_t key = row.first; key < row.end; key++)
        for (int64_t i = 0; row.scores[key] != 0 && i < g->value_size; i++)
            vector[i] += row.scores[key] * values->rows[(first_slot + key) * g->value_size + i];
    for (int64_t i = 0; i < g->value_size; i++)
        vector[i] *= scale_of(values, key_head, i);
    tensor output = heads_view(job->call->outputs[0], g->query_heads);
    elements_write_float64(output.type, output.data,
                           heads_offset(&output, row.place[0], row.place[1], row.place[2]),
                           g->value_size, vector);
}

static sard_status start_histories(attention_job *job) {
    const op_call *call = job->call;
    const attention_geometry *g = &job->geometry;
    for (int64_t sample = 0; sample < g->batch; sample++) {
        sample_span span = span_of(job, sample);
        job->slots = max_i64(job->slots, span.start + span.added);
    }
    for (int role = ATTENTION_KEY; role <= ATTENTION_VALUE; role++) {
        history *held = &job->histories[role];
        *held = (history){.past = attention_operand(call, past_of(role)),
                          .scales = attention_operand(call, role == ATTENTION_KEY
                                                                ? ATTENTION_KEY_SCALE
                                                                : ATTENTION_VALUE_SCALE),
                          .present = role < call->output_count ? call->outputs[role] : NULL,
                          .size = role == ATTENTION_KEY ? g->head_size : g->value_size};
        held->type = (held->past ? held->past : call->inputs[g->is_packed ? 0 : role])->type;
        held->rows =
            op_scratch(call, g->batch * g->key_heads * held->size * job->slots, sizeof(double));
        if (!held->rows)
            return fail_memory(call->error);
    }
    job->worker_size = job->slots + 2 * max_i64(g->head_size, g->value_size);
    job->scratch =
        op_scratch(call, job->worker_size, (size_t)call->runtime->pool->threads * sizeof(double));
    return job->scratch ? SARD_OK : fail_memory(call->error);
}

sard_status attention_compute(const op_call *call) {
    attention_job job = {.call = call, .given = call->parameters};
    const attention_geometry *g = &job.geometry;
    TRY(attention_measure(call, &job.geometry));
    const tensor *operands[ATTENTION_ROLE_COUNT];
    for (int role = 0; role < ATTENTION_ROLE_COUNT; role++)
        operands[role] = attention_operand(call, (attention_role)role);
    if (operands[ATTENTION_KEY_COUNTS])
        TRY(check_key_counts(operands[ATTENTION_KEY_COUNTS], g->keys, call->error));
    if (operands[ATTENTION_LAST_KEYS]) {
        describe_cache(job.given, g, operands, &job.lengths, &job.encoding);
        TRY(check_cache_lengths(&job.lengths, &job.encoding, call->error));
    }
    TRY(start_histories(&job));
    for (int i = 1; i < call->output_count; i++)
        if (tensor_count(call->outputs[i]) > 0)
            memset(call->outputs[i]->data, 0, tensor_bytes(call->outputs[i]));
    parallel_for(call->runtime->pool, g->batch * g->key_heads, gather, &job);
    parallel_for(call->runtime->pool, g->batch * g->query_heads * g->queries, attend, &job);
    return SARD_OK;
}
