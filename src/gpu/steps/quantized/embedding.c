/* GatherBlockQuantized of the rows of a constant matrix. They are packed as the columns of a
 * weight-only product, so a table that is tied to one is stored once. */
#include "gpu/steps/quantized/quantized.h"

#include "plan/device/constants.h"

typedef struct embedding_parameters {
    const tensor *packed;
    gpu_weights layout;
    int rows;
} embedding_parameters;

static sard_status embedding_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    const embedding_parameters *parameters = s->parameters;
    gpu_task work = {.kernel = KERNEL_embedding,
                     .tensors = {NULL, binder_read_packed(b, parameters->packed),
                                 binder_read_dense(b, n->inputs[1]), binder_index_check(b, n)}};
    work.tensors[0] = binder_write(b, n->outputs[0], NULL);
    embedding_arguments arguments = {.weights = parameters->layout,
                                     .count = (int)tensor_count(work.tensors[2]),
                                     .columns = parameters->rows,
                                     .index_size = (int)type_size(work.tensors[2]->type),
                                     .type = gpu_type_of(work.tensors[0])};
    work.groups = groups_for(arguments.count * divide_up(parameters->layout.depth, 4));
    gpu_emit(b, &work, &arguments, sizeof arguments);
    return SARD_OK;
}

static bool describe_table(const node *n, quantized_matrix *m) {
    const tensor *table = &n->inputs[0]->facts;
    if (table->rank != 2 || facts_count(table) <= 0 || n->outputs[0]->facts.rank < 0 ||
        axis_from_start(node_int(n, "gather_axis"), 2) != 0 ||
        axis_from_start(node_int(n, "quantize_axis"), 2) != 1)
        return false;
    bool is_nbits = table->type == SARD_UINT8;
    int64_t bits = is_nbits ? node_int(n, "bits") : 4, block_size = node_int(n, "block_size");
    int64_t depth = table->shape[1] * (is_nbits ? 8 / bits : 1);
    *m = (quantized_matrix){.codes = n->inputs[0],
                            .count = 1,
                            .scales = n->inputs[2],
                            .zero_points = node_input(n, 3),
                            .depth = depth,
                            .columns = table->shape[0],
                            .block_size = block_size,
                            .bits = (int)bits,
                            .offset = table->type == SARD_INT4 ? 8 : 0,
                            .depth_stride = 1,
                            .column_stride = depth,
                            .block_stride = 1,
                            .channel_stride = divide_up(depth, block_size),
                            .is_nbits = is_nbits};
    return gpu_can_pack_weights(m);
}

static sard_status embedding_claim(preparer *p, node *n) {
    quantized_matrix table;
    if (n->op != &op_gather_block_quantized || !describe_table(n, &table))
        return SARD_OK;
    step *s = preparer_add_step(p, &gpu_embedding.base, n, sizeof(embedding_parameters));
    if (!s)
        return fail_memory(p->error);
    embedding_parameters *parameters = s->parameters;
    parameters->rows = (int)table.columns;
    return gpu_place_weights(p, &table, &parameters->layout, &parameters->packed);
}

const gpu_step_kind gpu_embedding = {
    .base = {.name = "embedding", .claim = embedding_claim, .bind = embedding_bind},
    .ops = {&op_gather_block_quantized}};
