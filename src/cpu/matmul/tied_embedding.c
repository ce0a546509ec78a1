/* A Gather from an embedding table that a matmul also multiplies by, as a language model's last
 * layer does. It reads the matmul's packed weights, so the table is kept once. Exporters often
 * store it twice, so contents are compared. */
#include "base/walk.h"
#include "cpu/matmul/gemm.h"
#include "cpu/steps.h"
#include "ops/core/invoke.h"
#include "ops/index/positions.h"

#include <string.h>

enum {
    LEAST_TABLE = 1 << 18, /* elements; a smaller one is not worth a search */
    MOST_CANDIDATES = 2,
    LAST_NODES = 512 /* only these are searched, since there may be many Gathers */
};

typedef struct packed_table {
    const float *data;
    int64_t entries, size, panel, lanes;
} packed_table;

static packed_table table_of(const provider *cpu, const tensor *table, const void *packed) {
    const struct gemm_kernels *kernels = KERNELS(gemm, cpu);
    return (packed_table){.data = packed,
                          .entries = table->shape[0],
                          .size = table->shape[1],
                          .panel = kernels->panel,
                          .lanes = kernels->lanes};
}

/* An entry is a column of a panel: its elements lie `*step` apart. */
static const float *find_entry(const packed_table *table, int64_t entry, int64_t *step) {
    int64_t first = entry - entry % table->panel;
    *step = min_i64(table->panel, round_up(table->entries - first, table->lanes));
    return table->data + first * table->size + entry - first;
}

typedef struct lookup_task {
    packed_table table;
    const node *source;
    const tensor *inputs[2], *y;
    const int64_t *positions;
} lookup_task;

static void look_up(const void *arguments, int64_t index, int worker) {
    (void)worker;
    const lookup_task *task = arguments;
    int64_t step, size = task->table.size;
    const float *entry = find_entry(&task->table, task->positions[index], &step);
    copy_strided((float *)task->y->data + index * size, 1, entry, step, size, sizeof(float));
}

static sard_status run_lookup(const void *arguments, op_runtime *runtime, sard_error *error) {
    lookup_task task = *(const lookup_task *)arguments;
    op_call call = {.node = task.source,
                    .inputs = task.inputs,
                    .input_count = 2,
                    .runtime = runtime,
                    .error = error};
    int64_t *positions = NULL;
    sard_status status = positions_on_axis(&call, 0, &positions);
    task.positions = positions;
    if (status == SARD_OK)
        parallel_for(runtime->pool, tensor_count(task.inputs[1]), look_up, &task);
    arena_reset(&runtime->scratch);
    return op_blame(task.source, status, error);
}

static sard_status lookup_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    const tensor *table = binder_peek(b, n->inputs[0]);
    const void *packed = binder_weights(b, *(const int32_t *)s->parameters);
    lookup_task task = {.table = table_of(s->provider, table, packed),
                        .source = n,
                        .inputs = {table, binder_read_dense(b, n->inputs[1])},
                        .y = binder_write(b, n->outputs[0], NULL)};
    binder_emit(b, "tied_embedding", run_lookup, &task, sizeof task, 0);
    return SARD_OK;
}

static bool is_constant_matrix(const value *v) {
    return v->is_constant && is_float32(v) && v->facts.rank == 2;
}

static bool same_bits(const packed_table *packed, const uint32_t *table) {
    uint32_t differences = 0;
    for (int64_t entry = 0, step; entry < packed->entries && !differences; entry++) {
        const float *column = find_entry(packed, entry, &step);
        for (int64_t i = 0; i < packed->size; i++) {
            uint32_t bits;
            memcpy(&bits, column + i * step, sizeof bits);
            differences |= bits ^ *table++;
        }
    }
    return !differences;
}

/* The verdict is kept as a block of weights, so that an engine has it without the table. */
static sard_status take_if_tied(preparer *p, node *gather, const node *matmul, int candidate) {
    bool flips = node_int(matmul, "transB");
    value *table = gather->inputs[0], *weights = matmul->inputs[1];
    int32_t number, verdict;
    TRY(gemm_pack_constant(p, weights, flips, &number));
    value_unload(weights);
    struct {
        char name[4];
        int32_t graph, candidate; /* together these identify the matmul */
    } form = {.name = "tie", .graph = p->prepared->subgraph_count, .candidate = candidate};
    void *is_tied;
    TRY(preparer_pack(p, table, &form, sizeof form, 1, &verdict, &is_tied));
    if (is_tied) {
        packed_table packed = table_of(p->provider, &table->facts, preparer_weights(p, number));
        *(uint8_t *)is_tied = same_bits(&packed, table->facts.data);
    }
    value_unload(table);
    if (!*(const uint8_t *)preparer_weights(p, verdict))
        return decline_fusion(cpu_tied_embedding.name, gather,
                              "its table differs from the matmul's weights of the same size");
    step *s = preparer_add_step(p, &cpu_tied_embedding, gather, sizeof number);
    if (!s)
        return fail_memory(p->error);
    *(int32_t *)s->parameters = number;
    preparer_spend(p, table);
    return SARD_OK;
}

static sard_status lookup_claim(preparer *p, node *n) {
    if (n->op != &op_gather || !is_constant_matrix(n->inputs[0]) ||
        axis_from_start(node_int(n, "axis"), 2) != 0 ||
        tensor_count(&n->inputs[0]->facts) < LEAST_TABLE)
        return SARD_OK;
    const int64_t *shape = n->inputs[0]->facts.shape;
    int tried = 0, earliest = n->owner->last->position - LAST_NODES;
    for (const node *last = n->owner->last;
         last && last->position > earliest && tried < MOST_CANDIDATES && preparer_is_free(p, n);
         last = last->previous) {
        if ((last->op != &op_mat_mul && last->op != &op_gemm) || !preparer_is_free(p, last) ||
            !is_constant_matrix(last->inputs[1]))
            continue;
        bool flips = node_int(last, "transB");
        const int64_t *other = last->inputs[1]->facts.shape;
        if (other[!flips] != shape[0] || other[flips] != shape[1])
            continue;
        TRY(take_if_tied(p, n, last, tried++));
    }
    return SARD_OK;
}

const step_kind cpu_tied_embedding = {
    .name = "tied_embedding", .bind = lookup_bind, .claim_ahead = lookup_claim};
