#include "ops/quantized/compressed_weight.h"

#include "ops/core/registry.h"
#include "ops/core/resolve.h"
#include "ops/quantized/quantize.h"

#include <string.h>

#define TYPES_SCALED (TYPES_COMMON_FLOAT8 | TYPES_BYTE | (TYPES_PACKED & ~TYPE(FLOAT4_E2M1)))

bool compressed_weight_describe(const node *n, compressed_weight *weight) {
    if (!n || (n->op != &op_cast && n->op != &op_dequantize_linear))
        return false;
    *weight = (compressed_weight){.codes = n->inputs[0],
                                  .scales = node_input(n, 1),
                                  .zero_points = node_input(n, 2),
                                  .axis = -1};
    const tensor *codes = &weight->codes->facts, *result = &n->outputs[0]->facts;
    if (codes->rank != 2 || facts_count(codes) <= 0 || result->rank != 2 ||
        !type_in(result->type, TYPES_HALF | TYPE(FLOAT32)) ||
        sard_type_bits(result->type) <= sard_type_bits(codes->type))
        return false;
    if (!weight->scales)
        return type_in(codes->type, TYPES_HALF | TYPES_COMMON_FLOAT8);
    int64_t count = facts_count(&weight->scales->facts);
    if (count > 1) {
        weight->axis = (int)(node_int(n, "axis") & 1);
        weight->block_size = node_int(n, "block_size");
    }
    return count > 0 && type_in(codes->type, TYPES_SCALED) &&
           (!weight->zero_points || facts_count(&weight->zero_points->facts) == count);
}

static bool is_constant_or_absent(const value *v) {
    return !v || v->is_constant;
}

bool compressed_weight_suits(const compressed_weight *weight, const node *matmul) {
    if ((matmul->op != &op_mat_mul && matmul->op != &op_gemm) || node_int(matmul, "transA") ||
        !weight->codes->is_constant || !is_constant_or_absent(weight->scales) ||
        !is_constant_or_absent(weight->zero_points))
        return false;
    int depth_axis = node_int(matmul, "transB") != 0;
    if (weight->axis == depth_axis)
        return weight->block_size > 0 && weight->block_size % COMPRESSED_BLOCK_UNIT == 0;
    return weight->block_size == 0;
}

static const metadata_entry bfloat16_entry = {.key = {.data = "sard.precision", .length = 14},
                                              .text = {.data = "bf16", .length = 4}};

static bool is_same(sard_string a, sard_string b) {
    return a.length == b.length && memcmp(a.data, b.data, a.length) == 0;
}

/* The entry's place, or the number of entries. */
static size_t find_precision(const module *unit) {
    size_t place = 0;
    while (place < unit->metadata_count && !is_same(unit->metadata[place].key, bfloat16_entry.key))
        place++;
    return place;
}

sard_status record_conversion_to_bfloat16(module *unit, sard_error *error) {
    size_t place = find_precision(unit);
    metadata_entry *entries = arena_array(&unit->memory, unit->metadata_count + 1, sizeof *entries);
    if (!entries)
        return fail_memory(error);
    for (size_t i = 0; i < unit->metadata_count; i++)
        entries[i] = unit->metadata[i];
    entries[place] = bfloat16_entry;
    unit->metadata = entries;
    unit->metadata_count += place == unit->metadata_count;
    return SARD_OK;
}

bool is_converted_to_bfloat16(const module *unit) {
    size_t place = find_precision(unit);
    return place < unit->metadata_count && is_same(unit->metadata[place].text, bfloat16_entry.text);
}
