/* The steps that encode heads and write key-value caches: the first part of attention,
 * RotaryEmbedding and TensorScatter. */
#include "gpu/steps/attention/cache.h"

#include "ops/index/positions.h"
#include "ops/transformer/attention.h"
#include "ops/transformer/rotary_embedding.h"
#include "plan/bind/cache.h"

/* The token table ---------------------------------------------------------------------------- */

/* The kernel's pointers. */
enum {
    TABLE_FAULTS = 1,
    TABLE_FIRST_LENGTH,
    TABLE_SECOND_LENGTH,
    TABLE_POSITIONS,
    TABLE_COSINES,
    TABLE_SINES,
    TABLE_TOTAL
};

/* All that decides a table. Its bytes are compared, so it holds no padding. */
typedef struct table_request {
    const value *sources[MAX_POINTERS];
    table_arguments arguments;
} table_request;

_Static_assert(sizeof(table_arguments) % sizeof(value *) == 0, "a request has no padding");
_Static_assert(sizeof(index_fault) == 16 && sizeof(gpu_span) == 16, "the kernels count on these");

static void request_angles(binder *b, table_request *request, rotation_rule rule,
                           const value *cosines, const value *sines, const value *positions) {
    const tensor *table = binder_read_dense(b, cosines), *listed = binder_peek(b, positions);
    table_arguments *p = &request->arguments;
    p->rotation = rule;
    p->rows = (int)tensor_span(table, 0, table->rank - 1);
    p->pairs = (int)table->shape[table->rank - 1];
    p->cosine_type = gpu_type_of(table);
    p->sine_type = gpu_type_of(binder_read_dense(b, sines));
    const tensor *by_sample = rule == ROTATION_IN_ORDER ? table : listed;
    p->sample_stride = by_sample && by_sample->shape[0] > 1 ? (int)by_sample->shape[1] : 0;
    request->sources[TABLE_POSITIONS] = positions;
    request->sources[TABLE_COSINES] = cosines;
    request->sources[TABLE_SINES] = sines;
}

/* The layers of a model ask for the same table, and only the first one makes it. */
static const tensor *bind_table(binder *b, const node *blamed, const table_request *request) {
    const table_arguments *p = &request->arguments;
    const tensor *table = binder_find_shared(b, request, sizeof *request);
    if (table)
        return table;
    int64_t angles = (int64_t)p->samples * p->tokens * p->pairs;
    table = binder_scratch(b, SARD_FLOAT32, 4 * (int64_t)p->samples + 2 * angles);
    binder_share(b, request, sizeof *request, table);
    bool is_grouped = p->spans == SPANS_GROUPED;
    const char *names[TABLE_FAULT_COUNT] = {
        [FAULT_FIRST_LENGTH] = is_grouped ? "seqlens_k" : "write_indices",
        [FAULT_SECOND_LENGTH] = is_grouped ? "query_seqlens" : "nonpad_kv_seqlen",
        [FAULT_POSITION] = "a token's position"};
    gpu_task work = {.kernel = KERNEL_token_table,
                     .groups = 1 + groups_for(angles),
                     .tensors = {table, binder_range_checks(b, blamed, names, TABLE_FAULT_COUNT)}};
    for (int i = TABLE_FIRST_LENGTH; i < TABLE_TOTAL; i++)
        work.tensors[i] = binder_read_dense(b, request->sources[i]);
    if (is_grouped)
        work.tensors[TABLE_TOTAL] = binder_read_in_each_run(b, request->sources[TABLE_TOTAL]);
    gpu_emit(b, &work, p, sizeof *p);
    return table;
}

static const value *find_write_indices(const step *s) {
    for (int i = 0; i < s->node_count; i++)
        if (s->nodes[i]->op == &op_tensor_scatter)
            return node_input(s->nodes[i], 2);
    return NULL;
}

static const tensor *bind_spans(binder *b, const step *s, const attention_problem *problem,
                                int64_t keys) {
    const node *n = problem->source;
    const cache_update *update = &problem->update;
    const cache_lengths *lengths = &problem->lengths;
    bool is_grouped = lengths->last_keys != NULL;
    const value *first =
        is_grouped ? attention_input(n, ATTENTION_LAST_KEYS) : find_write_indices(s);
    const value *second =
        attention_input(n, is_grouped ? ATTENTION_QUERY_COUNTS : ATTENTION_KEY_COUNTS);
    table_request request = {
        .sources = {[TABLE_FIRST_LENGTH] = first,
                    [TABLE_SECOND_LENGTH] = second,
                    [TABLE_TOTAL] = attention_input(n, ATTENTION_TOTAL)},
        .arguments = {.samples = (int)(problem->batches / problem->heads),
                      .tokens = (int)problem->queries,
                      .spans = is_grouped ? SPANS_GROUPED : SPANS_COUNTED,
                      .has_first = first != NULL,
                      .has_second = second != NULL,
                      .new_keys = update->keys.recent ? (int)update->keys.recent->shape[2] : 0,
                      .has_past = lengths->past != NULL,
                      .past_keys = (int)problem->past_keys,
                      .slots = (int)problem->all_keys,
                      .keys = (int)keys}};
    const head_encoding *encoding = &update->encoding;
    if (encoding->cosines)
        request_angles(b, &request,
                       encoding->follows_first_position ? ROTATION_FROM_FIRST
                       : encoding->positions            ? ROTATION_LISTED
                                                        : ROTATION_BY_SPAN,
                       attention_input(n, ATTENTION_COSINES), attention_input(n, ATTENTION_SINES),
                       attention_input(n, ATTENTION_POSITIONS));
    return bind_table(b, n, &request);
}

/* Heads -------------------------------------------------------------------------------------- */

enum {
    HEADS_TABLE = 2 * HEADS_JOBS,
    HEADS_WEIGHTS
};

typedef struct heads_launch {
    gpu_task work;
    heads_arguments arguments;
} heads_launch;

static gpu_heads heads_of(const tensor *t) {
    gpu_heads heads = {0};
    for (int axis = 0; t && axis < 4; axis++)
        heads.strides[axis] = (int)t->strides[axis];
    heads.type = t ? gpu_type_of(t) : GPU_FLOAT32;
    return heads;
}

/* Adds the job of a role, such as ATTENTION_KEY, unless it has nothing to write. */
static void add_job(heads_launch *launch, int role, cache_half half) {
    int64_t lines = half.clears_rest ? half.cache->shape[2]
                    : half.recent    ? half.recent->shape[2]
                                     : 0;
    if (lines == 0)
        return;
    const int64_t *shape = half.cache->shape;
    int64_t groups = groups_for(shape[0] * shape[1] * lines * divide_up(shape[3], 4));
    launch->arguments.jobs[role] =
        (heads_job){.from = heads_of(half.recent),
                    .to = heads_of(half.cache),
                    .heads = (int)shape[1],
                    .size = (int)shape[3],
                    .lines = (int)lines,
                    .groups = (int)groups,
                    .is_cached = role != ATTENTION_QUERY,
                    .clears_rest = half.clears_rest,
                    .turns = role != ATTENTION_VALUE && launch->arguments.pairs > 0};
    launch->work.groups += groups;
    launch->work.tensors[role] = half.cache;
    launch->work.tensors[HEADS_JOBS + role] = half.recent;
}

static void add_norm(heads_launch *launch, const head_encoding *encoding, int role) {
    if (!encoding->norms[role])
        return;
    launch->arguments.jobs[role].is_normalized = true;
    launch->arguments.weight_type = gpu_type_of(encoding->norms[role]);
    launch->arguments.epsilon = encoding->epsilons[role];
    launch->work.tensors[HEADS_WEIGHTS] = encoding->norms[role];
}

static void emit_heads(binder *b, heads_launch *launch) {
    launch->work.kernel = KERNEL_store_heads;
    if (launch->work.groups > 0)
        gpu_emit(b, &launch->work, &launch->arguments, sizeof launch->arguments);
}

const tensor *gpu_bind_cache(binder *b, const step *s, const attention_problem *problem,
                             int64_t keys) {
    const cache_update *update = &problem->update;
    const head_encoding *encoding = &update->encoding;
    bool has_spans = problem->lengths.last_keys || problem->key_counts || update->write_indices;
    const tensor *table = has_spans ? bind_spans(b, s, problem, keys) : NULL;
    if (!update->keys.cache)
        return table;
    const heads_launch empty = {
        .work.tensors[HEADS_TABLE] = table,
        .arguments = {
            .samples = (int)update->keys.cache->shape[0],
            .tokens = (int)problem->queries,
            .has_spans = has_spans,
            .span = {.start = (int)problem->past_keys,
                     .added = update->keys.recent ? (int)update->keys.recent->shape[2] : 0},
            .pairs = encoding->cosines ? (int)encoding->cosines->shape[1] : 0,
            .is_interleaved = encoding->is_interleaved}};
    heads_launch launch = empty;
    add_job(&launch, ATTENTION_QUERY,
            (cache_half){.recent = update->query, .cache = update->encoded_query});
    add_norm(&launch, encoding, ATTENTION_QUERY);
    if (encoding->norms[ATTENTION_QUERY] && encoding->norms[ATTENTION_KEY]) {
        emit_heads(b, &launch); /* a launch has a pointer for only one set of weights */
        launch = empty;
    }
    add_job(&launch, ATTENTION_KEY, update->keys);
    add_norm(&launch, encoding, ATTENTION_KEY);
    add_job(&launch, ATTENTION_VALUE, update->values);
    emit_heads(b, &launch);
    return table;
}

/* RotaryEmbedding ---------------------------------------------------------------------------- */

static const tensor *view_heads(binder *b, const tensor *t, int64_t heads) {
    tensor layout = heads_view(t, heads);
    return binder_view(b, t, &layout, 0);
}

static sard_status rotary_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    const rotary_parameters *given = n->parameters;
    const tensor *x = view_heads(b, binder_read(b, n->inputs[ROTARY_INPUT]), given->num_heads);
    const value *positions = node_input(n, ROTARY_POSITIONS);
    table_request request = {
        .arguments = {.samples = (int)x->shape[0], .tokens = (int)x->shape[2]}};
    request_angles(b, &request, positions ? ROTATION_LISTED : ROTATION_IN_ORDER,
                   n->inputs[ROTARY_COSINES], n->inputs[ROTARY_SINES], positions);
    heads_launch launch = {.work.tensors[HEADS_TABLE] = bind_table(b, n, &request),
                           .arguments = {.samples = request.arguments.samples,
                                         .tokens = request.arguments.tokens,
                                         .pairs = request.arguments.pairs,
                                         .is_interleaved = given->interleaved != 0}};
    const tensor *y = view_heads(b, binder_write(b, n->outputs[0], NULL), given->num_heads);
    add_job(&launch, ATTENTION_QUERY, (cache_half){.recent = x, .cache = y});
    emit_heads(b, &launch);
    return SARD_OK;
}

static bool rotary_accepts(const node *n) {
    return n->op == &op_rotary_embedding && holds_type(n->inputs[ROTARY_INPUT], GPU_FLOATS);
}

const gpu_step_kind gpu_rotary_embedding = {
    .base = {.name = "rotary_embedding", .accepts = rotary_accepts, .bind = gpu_bind},
    .bind = rotary_bind,
    .ops = {&op_rotary_embedding}};

/* TensorScatter ------------------------------------------------------------------------------ */

static sard_status tensor_scatter_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    const tensor *update = binder_read(b, n->inputs[1]);
    const tensor *starts = binder_read_dense(b, node_input(n, 2));
    const tensor *cache = binder_write_over(b, n->outputs[0], n->inputs[0]);
    int axis = axis_from_start(node_int(n, "axis"), cache->rank);
    gpu_task work = {.kernel = KERNEL_tensor_scatter,
                     .groups = groups_for(max_i64(tensor_count(update), cache->shape[0])),
                     .tensors = {cache, update, starts,
                                 binder_range_checks(b, n, (const char *[]){"write_indices"}, 1)}};
    tensor_scatter_arguments arguments = {.samples = (int)cache->shape[0],
                                          .slots = (int)cache->shape[axis],
                                          .length = (int)update->shape[axis],
                                          .inner = (int)tensor_span(cache, axis + 1, cache->rank),
                                          .element_size = (int)type_size(cache->type),
                                          .has_starts = starts != NULL,
                                          .is_circular = node_int(n, "mode") != 0};
    if (tensor_count(update) > 0)
        gpu_measure_in_order(1, &update, &arguments.space, arguments.strides);
    gpu_emit(b, &work, &arguments, sizeof arguments);
    return SARD_OK;
}

static bool tensor_scatter_accepts(const node *n) {
    return n->op == &op_tensor_scatter && holds_type(n->inputs[0], GPU_MOVABLE);
}

const gpu_step_kind gpu_tensor_scatter = {
    .base = {.name = "tensor_scatter", .accepts = tensor_scatter_accepts, .bind = gpu_bind},
    .bind = tensor_scatter_bind,
    .ops = {&op_tensor_scatter}};
