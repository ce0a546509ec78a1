/* Large half and quantized weights stay compressed in memory. The Cast or DequantizeLinear that
 * widens them moves as late as it can: next to a matmul that can read them compressed, or after a
 * Gather, so that only the gathered rows are widened. */
#include "ops/quantized/compressed_weight.h"
#include "ops/recurrent/recurrent.h"
#include "optimize/rewrite.h"

/* A smaller matrix stays in cache, where widening it on every run gains nothing. */
#define LEAST_COMPRESSED_WEIGHTS (1 << 14)

/* Looking through a value's readers must take bounded time. */
#define MOST_READERS 8

static bool swaps_axes(const node *n) {
    if (n->op != &op_transpose)
        return false;
    int_list perm = node_ints(n, "perm");
    return perm.count == 0 || (perm.count == 2 && perm.items[0] == 1);
}

static bool can_gather(const compressed_weight *weight, const node *gather, bool takes_blocks) {
    if (gather->op != &op_gather || node_int(gather, "axis") != 0)
        return false;
    sard_type type = weight->codes->facts.type;
    if (!type_in(type, TYPES_PACKED))
        return weight->block_size == 0;
    int64_t block = weight->block_size;
    return takes_blocks && type_in(type, TYPE(INT4) | TYPE(UINT4)) && block >= 16 &&
           block <= 1 << 30 && (block & (block - 1)) == 0 &&
           weight->scales->facts.type == SARD_FLOAT32 &&
           gather->outputs[0]->facts.type == SARD_FLOAT32;
}

static bool is_large_constant(const compressed_weight *weight) {
    return weight->codes->is_constant &&
           tensor_count(&weight->codes->facts) >= LEAST_COMPRESSED_WEIGHTS;
}

bool stays_compressed(const node *n) {
    if (dequantizes_state_weights(n))
        return tensor_count(&n->inputs[0]->facts) >= LEAST_COMPRESSED_WEIGHTS;
    compressed_weight weight;
    if (!compressed_weight_describe(n, &weight) || !is_large_constant(&weight) ||
        n->outputs[0]->use_count > MOST_READERS)
        return false;
    int matmuls = 0;
    for (const use *entry = n->outputs[0]->uses; entry; entry = entry->next) {
        const node *reader = entry->reader;
        int input = use_index(entry);
        if (input == 1 && compressed_weight_suits(&weight, reader))
            matmuls++;
        else if (input != 0 || !(swaps_axes(reader) || can_gather(&weight, reader, false)))
            return false;
    }
    return matmuls <= 1;
}

/* Only the CPU multiplies an LSTM's state by bytes. */
sard_status fold_state_weights(rewriter *r, node *n) {
    return dequantizes_state_weights(n) ? fold_constants(r, n) : SARD_OK;
}

static value *transposed(builder *b, value *v) {
    return v && v->facts.rank == 2 ? BUILD(b, op_transpose, v) : v;
}

sard_status transpose_compressed(rewriter *r, node *n) {
    compressed_weight weight;
    if (!swaps_axes(n) || !compressed_weight_describe(n->inputs[0]->producer, &weight) ||
        !is_fixed(weight.codes))
        return SARD_OK;
    sard_type type = n->outputs[0]->facts.type;
    builder b = builder_before(n, r->error);
    value *codes = transposed(&b, weight.codes);
    if (!weight.scales)
        return replace_with_built(r, &b, n, compose_cast(&b, codes, type));
    value *scales = transposed(&b, weight.scales), *zeros = transposed(&b, weight.zero_points);
    value *result = build(&b, &op_dequantize_linear, VALUES(codes, scales, zeros),
                          WITH(SET_INT("axis", weight.axis == 0), SET_INT("output_dtype", type),
                               SET_INT("block_size", weight.block_size)));
    return replace_with_built(r, &b, n, result);
}

/* The gathered rows' scales or zero points, in float32 and shaped to broadcast over those rows. */
static value *gather_numbers(builder *b, const compressed_weight *weight, value *numbers,
                             value *indices) {
    int rank = weight->axis < 0 ? 0 : 2 - weight->axis;
    numbers = BUILD(b, op_reshape, numbers, build_ints(b, (int64_t[]){-1, 1}, rank));
    numbers = compose_cast(b, numbers, SARD_FLOAT32);
    return weight->axis == 0 ? BUILD(b, op_gather, numbers, indices) : numbers;
}

static value *gather_rows(builder *b, const compressed_weight *weight, value *indices) {
    if (weight->block_size)
        return build(b, &op_gather_block_quantized,
                     VALUES(weight->codes, indices, weight->scales, weight->zero_points),
                     WITH(SET_INT("block_size", weight->block_size),
                          SET_INT("quantize_axis", weight->axis)));
    value *rows = BUILD(b, op_gather, weight->codes, indices);
    if (!weight->scales)
        return rows;
    rows = compose_cast(b, rows, SARD_FLOAT32);
    if (weight->zero_points)
        rows = BUILD(b, op_sub, rows, gather_numbers(b, weight, weight->zero_points, indices));
    return BUILD(b, op_mul, rows, gather_numbers(b, weight, weight->scales, indices));
}

sard_status gather_compressed(rewriter *r, node *n) {
    compressed_weight weight;
    if (n->op != &op_gather || !compressed_weight_describe(n->inputs[0]->producer, &weight) ||
        !is_large_constant(&weight))
        return SARD_OK;
    if (!can_gather(&weight, n, r->is_for_provider))
        return decline(r, "the rows cannot be widened by themselves");
    builder b = builder_before(n, r->error);
    value *rows = gather_rows(&b, &weight, n->inputs[1]);
    rows = compose_cast(&b, rows, n->outputs[0]->facts.type);
    return replace_with_built(r, &b, n, rows);
}
