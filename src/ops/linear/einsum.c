#include "ops/linear/einsum.h"

#include "base/walk.h"

#include <string.h>

#define ELLIPSIS_LABELS (~(label_set)0 << LETTER_COUNT)

typedef struct einsum_parameters {
    sard_string equation;
} einsum_parameters;

static const attribute_rule einsum_attributes[] = {
    RULE(einsum_parameters, equation, STRING, .is_required = true),
    {0},
};

/* Reads up to the first character that is no part of a term. `*ellipsis` is where one stands among
 * the letters, or -1. */
static sard_status read_letters(const char **cursor, term *letters, int *ellipsis,
                                sard_error *error) {
    letters->rank = 0;
    *ellipsis = -1;
    for (;; ++*cursor) {
        char c = **cursor;
        bool is_upper = c >= 'A' && c <= 'Z';
        if (is_upper || (c >= 'a' && c <= 'z')) {
            if (letters->rank == MAX_RANK)
                return fail(error, SARD_INVALID_MODEL, "a term has more than %d axes", MAX_RANK);
            letters->labels[letters->rank++] = (uint8_t)(is_upper ? c - 'A' : c - 'a' + 26);
        } else if (*ellipsis < 0 && strncmp(*cursor, "...", 3) == 0) {
            *ellipsis = letters->rank;
            *cursor += 2;
        } else if (c != ' ') {
            return SARD_OK;
        }
    }
}

static sard_status insert_ellipsis(term *t, int place, int width, sard_error *error) {
    if (t->rank + width > MAX_RANK)
        return fail(error, SARD_INVALID_MODEL, "the output has more than %d axes", MAX_RANK);
    memmove(t->labels + place + width, t->labels + place, (size_t)(t->rank - place));
    for (int i = 0; i < width; i++)
        t->labels[place + i] = (uint8_t)(LABEL_COUNT - width + i);
    t->rank += width;
    return SARD_OK;
}

static sard_status read_output(const char **cursor, label_set used, label_set repeated,
                               term *output, sard_error *error) {
    int ellipsis = 0;
    output->rank = 0;
    if (strncmp(*cursor, "->", 2) == 0) {
        *cursor += 2;
        TRY(read_letters(cursor, output, &ellipsis, error));
    } else {
        for (int label = 0; label < LETTER_COUNT; label++) {
            if (!label_in(label, used & ~repeated))
                continue;
            if (output->rank == MAX_RANK)
                return fail(error, SARD_INVALID_MODEL, "the output has more than %d axes",
                            MAX_RANK);
            output->labels[output->rank++] = (uint8_t)label;
        }
    }
    if (__builtin_popcountll(term_labels(output) & used) != output->rank)
        return fail(error, SARD_INVALID_MODEL,
                    "the equation's output repeats a letter, or has one that no input has");
    if (ellipsis < 0)
        return SARD_OK;
    return insert_ellipsis(output, ellipsis, __builtin_popcountll(used & ELLIPSIS_LABELS), error);
}

sard_status einsum_parse(const node *n, const int *ranks, equation *result, sard_error *error) {
    sard_string text = ((const einsum_parameters *)n->parameters)->equation;
    const char *cursor = text.data;
    label_set used = 0, repeated = 0;
    for (int i = 0; i < n->input_count; i++) {
        if (i > 0 && *cursor++ != ',')
            return fail(error, SARD_INVALID_MODEL, "the equation '%s' has no term for input %d",
                        text.data, i);
        term *input = &result->inputs[i];
        int ellipsis;
        TRY(read_letters(&cursor, input, &ellipsis, error));
        if (ranks[i] < input->rank || (ellipsis < 0 && ranks[i] > input->rank))
            return fail(error, SARD_INVALID_MODEL,
                        "input %d has rank %d, but its term in '%s' names %d axes", i, ranks[i],
                        text.data, input->rank);
        if (ellipsis >= 0)
            TRY(insert_ellipsis(input, ellipsis, ranks[i] - input->rank, error));
        for (int axis = 0; axis < input->rank; axis++) {
            repeated |= used & (label_set)1 << input->labels[axis];
            used |= (label_set)1 << input->labels[axis];
        }
    }
    TRY(read_output(&cursor, used, repeated, &result->output, error));
    if (cursor != text.data + text.length)
        return fail(error, SARD_INVALID_MODEL,
                    "the equation '%s' should end before '%s', with %d inputs", text.data, cursor,
                    n->input_count);
    return SARD_OK;
}

typedef struct contraction {
    const op_call *call;
    equation terms;
    dim sizes[LABEL_COUNT];
    /* The loops are over the output's labels, then over those that are summed. */
    int loop_count;
    int64_t shape[LABEL_COUNT];
    int64_t (*strides)[LABEL_COUNT]; /* for each input and loop */
} contraction;

static sard_status measure(const op_call *call, contraction *job) {
    int ranks[MAX_EINSUM_INPUTS];
    for (int i = 0; i < call->input_count; i++)
        ranks[i] = call->inputs[i]->rank;
    if (einsum_parse(call->node, ranks, &job->terms, call->error) != SARD_OK)
        return call->dims ? SARD_INVALID_MODEL : SARD_INVALID_ARGUMENT;
    for (int label = 0; label < LABEL_COUNT; label++)
        job->sizes[label] = 1;
    for (int i = 0; i < call->input_count; i++) {
        for (int axis = 0; axis < ranks[i]; axis++) {
            dim *size = &job->sizes[job->terms.inputs[i].labels[axis]];
            dim own = call->inputs[i]->shape[axis];
            if (own != 1 && *size != 1 && dim_differs(own, *size))
                return op_fail(call,
                               "axis %d of input %d has size %" PRId64 ", but an earlier "
                               "one with its label has %" PRId64,
                               axis, i, own, *size);
            *size = dim_broadcast(call->dims, *size, own);
        }
    }
    return SARD_OK;
}

static sard_status einsum_infer(const op_call *call) {
    contraction job;
    TRY(measure(call, &job));
    tensor *y = call->outputs[0];
    y->rank = job.terms.output.rank;
    for (int axis = 0; axis < y->rank; axis++)
        y->shape[axis] = job.sizes[job.terms.output.labels[axis]];
    return SARD_OK;
}

static void add_product(const contraction *job, const int64_t *index, int64_t to) {
    const op_call *call = job->call;
    const tensor *y = call->outputs[0];
    double real = 1;
    uint64_t integer = 1;
    for (int i = 0; i < call->input_count; i++) {
        int64_t at = 0;
        for (int loop = 0; loop < job->loop_count; loop++)
            at += index[loop] * job->strides[i][loop];
        if (y->type == SARD_FLOAT64)
            real *= ((const double *)call->inputs[i]->data)[at];
        else
            integer *= ((const uint64_t *)call->inputs[i]->data)[at];
    }
    if (y->type == SARD_FLOAT64)
        ((double *)y->data)[to] += real;
    else
        ((uint64_t *)y->data)[to] += integer;
}

static void sum_range(const void *arguments, int64_t begin, int64_t end, int worker) {
    const contraction *job = arguments;
    int kept = job->terms.output.rank;
    int64_t index[LABEL_COUNT] = {0};
    uint16_t until_poll = 0;
    index_split(kept, job->shape, begin, index);
    for (int64_t to = begin; to < end; to++, index_next(kept, job->shape, index)) {
        do {
            if (--until_poll == 0 && task_should_stop(job->call->runtime->pool, worker))
                return;
            add_product(job, index, to);
        } while (index_next(job->loop_count - kept, job->shape + kept, index + kept));
    }
}

static void add_loop(contraction *job, int label) {
    for (int i = 0; i < job->call->input_count; i++) {
        const tensor *input = job->call->inputs[i];
        for (int axis = 0; axis < input->rank; axis++)
            if (job->terms.inputs[i].labels[axis] == label && input->shape[axis] != 1)
                job->strides[i][job->loop_count] += tensor_span(input, axis + 1, input->rank);
    }
    job->shape[job->loop_count++] = job->sizes[label];
}

static double einsum_work(const op_call *call) {
    contraction job;
    if (measure(call, &job) != SARD_OK)
        return op_work_unbounded(call);
    double work = call->input_count;
    for (int label = 0; label < LABEL_COUNT; label++)
        work *= (double)max_i64(job.sizes[label], 1);
    return work;
}

static sard_status einsum_compute(const op_call *call) {
    const tensor *y = call->outputs[0];
    contraction job = {.call = call};
    TRY(measure(call, &job));
    if (!(job.strides = op_scratch(call, call->input_count, sizeof *job.strides)))
        return fail_memory(call->error);
    memset(y->data, 0, tensor_bytes(y));
    for (int axis = 0; axis < y->rank; axis++)
        add_loop(&job, job.terms.output.labels[axis]);
    int64_t grain = 4096;
    for (int label = 0; label < LABEL_COUNT; label++) {
        if (job.sizes[label] == 0)
            return SARD_OK;
        if (job.sizes[label] > 1 && !label_in(label, term_labels(&job.terms.output))) {
            add_loop(&job, label);
            grain /= job.sizes[label];
        }
    }
    parallel_ranges(call->runtime->pool, tensor_count(y), grain, sum_range, &job);
    return SARD_OK;
}

static sard_status einsum_setup(const node *n, void *parameters, arena *memory, sard_error *error) {
    (void)parameters, (void)memory;
    if (n->input_count > MAX_EINSUM_INPUTS)
        return fail(error, SARD_UNSUPPORTED, "it has %d inputs, but Sard takes at most %d",
                    n->input_count, MAX_EINSUM_INPUTS);
    return SARD_OK;
}

const op_definition op_einsum = {
    .name = "Einsum",
    .since = 12,
    .inputs = {1, VARIADIC},
    .outputs = {1, 1},
    .input_types = {TYPES_NUMERIC, LIKE(0)},
    .flags = OP_IN_FLOAT64 | OP_IN_INT64,
    .attributes = einsum_attributes,
    .setup = einsum_setup,
    .expand = einsum_expand,
    .infer = einsum_infer,
    .work = einsum_work,
    .compute = einsum_compute,
};
