/* Walks the graph with the operators' row rules. rows/step.h says what is proved, and how. */
#include "session/rows.h"

#include "ops/core/invoke.h"
#include "ops/core/registry.h"
#include "ops/core/resolve.h"
#include "plan/program.h"
#include "session/rows/step.h"

typedef struct rule {
    row_function *follow;
    uint32_t sizes; /* the one input, if any, that may hold the batch size */
} rule;

static const rule rules[] = {
    [ROWS_EACH_ELEMENT] = {.follow = rows_each_element},
    [ROWS_BROADCAST] = {.follow = rows_broadcast},
    [ROWS_SAMPLES] = {.follow = rows_samples},
    [ROWS_SAMPLES_OF_EACH] = {.follow = rows_samples_of_each},
    [ROWS_ALONG_AXIS] = {.follow = rows_along_axis},
    [ROWS_ALONG_LISTED_AXES] = {.follow = rows_along_listed_axes},
    [ROWS_FROM_AXIS] = {.follow = rows_from_axis},
    [ROWS_MATRICES] = {.follow = rows_matrices},
    [ROWS_ATTENTION] = {.follow = rows_attention},
    [ROWS_BATCH_NORMALIZATION] = {.follow = rows_batch_normalization},
    [ROWS_CONCAT] = {.follow = rows_concat},
    [ROWS_CONSTANT_OF_SHAPE] = {.follow = rows_constant_of_shape, .sizes = INPUT(0)},
    [ROWS_EXPAND] = {.follow = rows_expand, .sizes = INPUT(1)},
    [ROWS_FEATURE_EXTRACTOR] = {.follow = rows_feature_extractor},
    [ROWS_FLATTEN] = {.follow = rows_flatten},
    [ROWS_GATHER] = {.follow = rows_gather},
    [ROWS_GATHER_BLOCKS] = {.follow = rows_gather_blocks},
    [ROWS_GATHER_ELEMENTS] = {.follow = rows_gather_elements},
    [ROWS_GATHER_ND] = {.follow = rows_gather_nd},
    [ROWS_GEMM] = {.follow = rows_gemm},
    [ROWS_MAT_MUL] = {.follow = rows_mat_mul},
    [ROWS_MAX_POOL] = {.follow = rows_max_pool},
    [ROWS_ONE_HOT] = {.follow = rows_one_hot},
    [ROWS_PAD] = {.follow = rows_pad},
    [ROWS_QLINEAR_MAT_MUL] = {.follow = rows_qlinear_mat_mul},
    [ROWS_QUANTIZE] = {.follow = rows_quantize},
    [ROWS_RANGE] = {.follow = rows_range, .sizes = INPUT(1)},
    [ROWS_RECURRENT] = {.follow = rows_recurrent},
    [ROWS_RESHAPE] = {.follow = rows_reshape, .sizes = INPUT(1)},
    [ROWS_RESIZE] = {.follow = rows_resize, .sizes = INPUT(3)},
    [ROWS_ROTARY_EMBEDDING] = {.follow = rows_rotary_embedding},
    [ROWS_SHAPE] = {.follow = rows_shape},
    [ROWS_SIZE] = {.follow = rows_size},
    [ROWS_SLICE] = {.follow = rows_slice, .sizes = INPUT(2)},
    [ROWS_SQUEEZE] = {.follow = rows_squeeze},
    [ROWS_TILE] = {.follow = rows_tile, .sizes = INPUT(1)},
    [ROWS_TRANSPOSE] = {.follow = rows_transpose},
    [ROWS_UNSQUEEZE] = {.follow = rows_unsqueeze},
};

typedef struct proof {
    const module *unit;
    arena memory, temporary; /* the second is emptied after each node */
    dim_table dims;
    row_facts **values;  /* by id; NULL until a value is reached */
    int64_t fixed_batch; /* the size to which the inputs fix their first axis, or 0 */
} proof;

static rule rule_of(const node *n) {
    return (size_t)n->op->rows < COUNT_OF(rules) ? rules[n->op->rows] : (rule){0};
}

/* A value starts as shared. NULL when memory runs out. */
static row_facts *facts_of(proof *p, const value *v) {
    row_facts **slot = &p->values[v->id];
    if (!*slot && (*slot = arena_allocate(&p->memory, sizeof **slot)))
        **slot = (row_facts){.single = v->facts, .axis = NO_AXIS};
    return *slot;
}

static sard_status start_step(proof *p, const node *n, row_step *step, sard_error *error) {
    size_t input_count = (size_t)n->input_count, output_count = (size_t)n->output_count;
    const tensor **tensors =
        arena_array(&p->temporary, input_count + output_count, sizeof(tensor *));
    if (!tensors)
        return fail_memory(error);
    *step = (row_step){.call = call_on_tensors(n, tensors, NULL, error),
                       .inputs = arena_array(&p->temporary, input_count, sizeof(row_facts *)),
                       .outputs = arena_array(&p->temporary, output_count, sizeof(row_facts *)),
                       .memory = &p->memory};
    step->call.dims = &p->dims;
    if (!step->inputs || !step->outputs)
        return fail_memory(error);
    for (int i = 0; i < n->input_count; i++) {
        if (n->inputs[i] && !(step->inputs[i] = facts_of(p, n->inputs[i])))
            return fail_memory(error);
        tensors[i] = n->inputs[i] ? &step->inputs[i]->single : NULL;
    }
    for (int i = 0; i < n->output_count; i++) {
        if (!(step->outputs[i] = facts_of(p, n->outputs[i])))
            return fail_memory(error);
        tensors[n->input_count + i] = &step->outputs[i]->single;
    }
    for (int i = 0; n->op == &op_add && i < 2; i++)
        if (n->inputs[i]->is_constant && step->inputs[1 - i]->stride != 0)
            TRY(measure_indices(n->owner->module, n->inputs[i], p->values[n->inputs[i]->id],
                                error));
    if (p->fixed_batch && rule_of(n).sizes) {
        int index = __builtin_ctz(rule_of(n).sizes);
        guess_batch_size(step, index, p->fixed_batch);
        if (step_input(step, index))
            tensors[index] = &step->inputs[index]->single;
    }
    return step->status;
}

/* Whether the same inputs are sure to give the same outputs. */
static bool is_pure(const node *n) {
    return !(n->op->flags & OP_RANDOM) && !node_subgraph(n, 0) &&
           n->op != op_find_added(n->owner->module, n->domain, n->op_type);
}

static bool follow_rule(row_step *step) {
    rule chosen = rule_of(step->call.node);
    bool has_rows = false, has_sizes = false, takes_its_sizes = true;
    for (int i = 0; i < step->call.input_count; i++) {
        const row_facts *input = step->inputs[i];
        if (input && input->is_above && step->call.node->op != &op_equal)
            return false;
        has_rows |= holds_rows(input);
        has_sizes |= input && input->per_row;
        takes_its_sizes &= !input || !input->per_row || input_in(i, chosen.sizes);
    }
    if (!has_rows && !has_sizes)
        return true;
    if (!takes_its_sizes)
        return !has_rows && follow_sizes(step);
    for (int i = 0; i < step->call.input_count; i++) {
        const tensor *input = step->call.inputs[i];
        if (input && (input->kind != SARD_KIND_TENSOR || input->rank < 0))
            return false;
    }
    for (int i = 0; i < step->call.output_count; i++)
        if (step->call.outputs[i]->kind == SARD_KIND_TENSOR && step->call.outputs[i]->rank < 0)
            return false;
    if (!chosen.follow || !chosen.follow(step))
        return false;
    for (int i = 0; i < step->call.output_count; i++) {
        row_facts *output = step->outputs[i];
        /* ZipMap gives a map for each sample. */
        if (output->single.kind == SARD_KIND_SEQUENCE)
            tensor_set_shape(&output->single, 1, step->call.inputs[0]->shape);
        if (output->axis >= output->single.rank)
            return false;
    }
    return true;
}

static sard_status visit(proof *p, const node *n, sard_error *error) {
    row_step step;
    TRY(start_step(p, n, &step, error));
    const node *mixer = NULL;
    bool is_followed = is_pure(n);
    for (int i = 0; i < n->input_count; i++) {
        const row_facts *input = step.inputs[i];
        mixer = !mixer && input ? input->mixer : mixer;
        is_followed &= !input || !input->is_lost;
    }
    for (int i = 0; i < n->output_count; i++)
        step.outputs[i]->mixer = mixer;
    /* A node that is not valid for a single row has no result with which to compare. */
    sard_status status = is_followed ? op_infer(&step.call) : SARD_OK;
    if (status == SARD_OUT_OF_MEMORY || status == SARD_MEMORY_LIMIT)
        return status;
    if (is_followed && status == SARD_OK && follow_rule(&step)) {
        follow_indices(&step);
        bool has_contents = n->output_count > 0 && !holds_rows(step.outputs[0]);
        return has_contents ? op_infer_contents(&step.call, &p->memory) : SARD_OK;
    }
    for (int i = 0; i < n->output_count; i++)
        *step.outputs[i] =
            (row_facts){.axis = NO_AXIS, .mixer = mixer ? mixer : n, .is_lost = true};
    return step.status;
}

/* Gives each input one row. Its other sizes are taken not to be 0. */
static sard_status start_inputs(proof *p, sard_error *reason, sard_error *error) {
    const graph *g = p->unit->main;
    for (int i = 0; i < g->input_count; i++) {
        const value *input = g->inputs[i];
        row_facts *facts = facts_of(p, input);
        if (!facts)
            return fail_memory(error);
        tensor *single = &facts->single;
        if (single->kind != SARD_KIND_TENSOR || single->rank < 1) {
            error_write(reason, "input '%.200s' is not declared as a tensor with a first axis",
                        input->name);
            break;
        }
        int64_t fixed_batch = dim_is_constant(single->shape[0]) ? single->shape[0] : 0;
        if (single->shape[0] == 0 || fixed_batch == 1 || (i > 0 && fixed_batch != p->fixed_batch)) {
            error_write(reason, "the first axis of input '%.200s' is not a batch%s", input->name,
                        i > 0 ? " like that of the first input" : "");
            break;
        }
        p->fixed_batch = fixed_batch;
        facts->axis = 0;
        facts->outer = single->shape[0] = 1;
        for (int axis = 1; axis < single->rank; axis++)
            if (!dim_is_constant(single->shape[axis]))
                single->shape[axis] = dim_add(&p->dims, dim_fresh(&p->dims), 1);
    }
    return SARD_OK;
}

static void check_outputs(const proof *p, sard_error *reason) {
    const node *results = p->unit->main->results;
    for (int i = 0; i < results->input_count && !reason->message[0]; i++) {
        const row_facts *output = p->values[results->inputs[i]->id];
        if (output && output->mixer)
            error_write(reason, "%.100s '%.200s' may make one row depend on the others",
                        output->mixer->op_type, output->mixer->name);
        else if (!output || output->axis != 0 || row_size(output) != 1)
            error_write(reason, "output '%.200s' may not have one row for each row of the inputs",
                        p->unit->outputs[i].name);
    }
}

static sard_status prove(proof *p, sard_error *reason, sard_error *error) {
    const graph *g = p->unit->main;
    if (!(p->values = arena_array(&p->memory, (size_t)g->value_count, sizeof(row_facts *))))
        return fail_memory(error);
    TRY(start_inputs(p, reason, error));
    for (const node *n = g->first; n && !reason->message[0]; n = n->next) {
        sard_error problem;
        sard_status status = visit(p, n, &problem);
        if (status != SARD_OK)
            return fail(error, status, "%s", problem.message);
        arena_reset(&p->temporary);
    }
    check_outputs(p, reason);
    return SARD_OK;
}

static const node *find_shared_scale(const module *unit) {
    for (const graph *g = unit->graphs; g; g = g->next_in_module)
        for (const node *n = g->first; n; n = n->next)
            if (n->op && n->op->rows == ROWS_SHARE_SCALE)
                return n;
    return NULL;
}

sard_status rows_prove(const module *unit, row_verdict *verdict, sard_error *error) {
    *verdict = (row_verdict){.rows = SARD_ROWS_NOT_PROVED};
    allocator *account = unit->memory.account;
    /* The table extends the module's, which it copies before it adds to it. */
    proof p = {.unit = unit,
               .memory.account = account,
               .temporary.account = account,
               .dims = {.interned.memory = &p.memory,
                        .expressions = unit->dims.expressions,
                        .count = unit->dims.count,
                        .capacity = unit->dims.count,
                        .symbol_count = unit->dims.symbol_count}};
    sard_status status = prove(&p, &verdict->reason, error);
    arena_destroy(&p.memory);
    arena_destroy(&p.temporary);
    TRY(status);
    const node *scaler = verdict->reason.message[0] ? find_shared_scale(unit) : NULL;
    if (scaler) {
        verdict->rows = SARD_ROWS_SHARE_SCALE;
        error_write(&verdict->reason, "the scale of %.100s '%.200s' spans the batch",
                    scaler->op_type, scaler->name);
    } else if (!verdict->reason.message[0]) {
        verdict->rows = SARD_ROWS_INDEPENDENT;
    }
    return SARD_OK;
}
