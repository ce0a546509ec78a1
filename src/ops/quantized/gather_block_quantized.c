/* GatherBlockQuantized. Its table holds 4-bit integers, or bytes whose last axis is packed as the
 * weights of MatMulNBits are. Only the rows that are gathered are ever widened. */
#include "ops/quantized/mat_mul_nbits.h"

#define LONGEST_RUN 128

enum {
    TABLE,
    INDICES,
    SCALES,
    ZERO_POINTS
};

typedef struct block_gather_parameters {
    int64_t bits, block_size, gather_axis, quantize_axis;
} block_gather_parameters;

static const attribute_rule block_gather_attributes[] = {
    RULE(block_gather_parameters, bits, INT, .integer = 4),
    RULE(block_gather_parameters, block_size, INT, .integer = 128),
    RULE(block_gather_parameters, gather_axis, INT),
    RULE(block_gather_parameters, quantize_axis, INT, .integer = 1),
    {0},
};

static sard_status block_gather_setup(const node *n, void *parameters, arena *memory,
                                      sard_error *error) {
    (void)n, (void)memory;
    const block_gather_parameters *given = parameters;
    return nbits_check_packing(given->bits, given->block_size, error);
}

typedef struct block_gather {
    const op_call *call;
    tensor table; /* with its shape in codes, not bytes */
    int gather_axis, quantize_axis;
} block_gather;

static dim count_parts(const op_call *call, dim size, int64_t part) {
    return dim_divide(call->dims, dim_add(call->dims, size, part - 1), part);
}

static sard_status measure(const op_call *call, block_gather *g) {
    const block_gather_parameters *given = call->parameters;
    *g = (block_gather){.call = call, .table = *call->inputs[TABLE]};
    int rank = g->table.rank;
    TRY(op_axis(call, given->gather_axis, rank, &g->gather_axis));
    TRY(op_axis(call, given->quantize_axis, rank, &g->quantize_axis));
    int64_t per_byte = g->table.type == SARD_UINT8 ? 8 / given->bits : 1;
    if (per_byte > 1 && g->quantize_axis != rank - 1)
        return op_fail(call, "packed bytes must be quantised along their last axis");
    g->table.shape[rank - 1] = dim_multiply(call->dims, g->table.shape[rank - 1], per_byte);
    tensor blocks = g->table;
    dim *count = &blocks.shape[g->quantize_axis];
    *count = count_parts(call, *count, given->block_size);
    TRY(op_expect_shape(call, SCALES, rank, blocks.shape));
    *count = count_parts(call, *count, per_byte);
    return op_expect_shape(call, ZERO_POINTS, rank, blocks.shape);
}

static sard_status block_gather_infer(const op_call *call) {
    block_gather g;
    TRY(measure(call, &g));
    const tensor *indices = call->inputs[INDICES];
    tensor *y = call->outputs[0];
    if (g.table.rank - 1 + indices->rank > MAX_RANK)
        return op_fail(call, "the output's rank is above Sard's largest, %d", MAX_RANK);
    tensor_set_shape(y, g.gather_axis, g.table.shape);
    for (int axis = 0; axis < indices->rank; axis++)
        y->shape[y->rank++] = indices->shape[axis];
    for (int axis = g.gather_axis + 1; axis < g.table.rank; axis++)
        y->shape[y->rank++] = g.table.shape[axis];
    return SARD_OK;
}

/* Widens elements from `index` on that share a scale, at most `count`, and returns how many. */
static int64_t dequantize_run(const block_gather *g, int64_t index, int64_t count, double *out) {
    const block_gather_parameters *given = g->call->parameters;
    const tensor *table = &g->table, *scales = g->call->inputs[SCALES];
    const tensor *zero_points = op_input(g->call, ZERO_POINTS);
    int64_t inner = tensor_span(table, g->quantize_axis + 1, table->rank);
    int64_t length = table->shape[g->quantize_axis], blocks = scales->shape[g->quantize_axis];
    int64_t position = index / inner % length, block = position / given->block_size;
    int64_t place = (index / inner / length * blocks + block) * inner + index % inner;
    int64_t left = min_i64(length, (block + 1) * given->block_size) - position;
    count = inner > 1 ? 1 : min_i64(count, left);
    double zero_point, scale = element_float64(scales->type, scales->data, place);
    if (table->type == SARD_UINT8) {
        zero_point =
            nbits_zero_point(zero_points, given->bits, blocks, place / blocks, place % blocks);
        const uint8_t *bytes = table->data;
        int64_t i = 0;
        for (; given->bits == 4 && index % 2 == 0 && i + 2 <= count; i += 2) {
            out[i] = bytes[index / 2 + i / 2] & 15;
            out[i + 1] = bytes[index / 2 + i / 2] >> 4;
        }
        for (; i < count; i++)
            out[i] = packed_code(bytes, given->bits, index + i);
    } else {
        zero_point = zero_points ? element_float64(table->type, zero_points->data, place) : 0;
        elements_read_float64(table->type, table->data, index, count, out);
    }
    for (int64_t i = 0; i < count; i++)
        out[i] = (out[i] - zero_point) * scale;
    return count;
}

static void gather_range(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const block_gather *g = arguments;
    const tensor *indices = g->call->inputs[INDICES], *y = g->call->outputs[0];
    int64_t inner = tensor_span(&g->table, g->gather_axis + 1, g->table.rank);
    int64_t length = g->table.shape[g->gather_axis], count = tensor_count(indices);
    double numbers[LONGEST_RUN];
    for (int64_t i = begin, run; i < end; i += run) {
        int64_t row = element_int64(indices->type, indices->data, i / inner % count);
        row = i / inner / count * length + (row < 0 ? row + length : row);
        run = min_i64(LONGEST_RUN, min_i64(end - i, inner - i % inner));
        run = dequantize_run(g, row * inner + i % inner, run, numbers);
        elements_write_float64(y->type, y->data, i, run, numbers);
    }
}

static sard_status block_gather_compute(const op_call *call) {
    block_gather g;
    TRY(measure(call, &g));
    const tensor *indices = call->inputs[INDICES];
    int64_t length = g.table.shape[g.gather_axis];
    for (int64_t i = 0; i < tensor_count(indices); i++) {
        int64_t index = element_int64(indices->type, indices->data, i);
        if (index < -length || index >= length)
            return op_fail(call, "index %" PRId64 " is out of range for size %" PRId64, index,
                           length);
    }
    parallel_ranges(call->runtime->pool, tensor_count(call->outputs[0]), 4096, gather_range, &g);
    return SARD_OK;
}

const op_definition op_gather_block_quantized = {
    .name = "GatherBlockQuantized",
    .domain = DOMAIN_MICROSOFT,
    .inputs = {3, 4},
    .outputs = {1, 1},
    .input_types = {TYPE(INT4) | TYPE(UINT4) | TYPE(UINT8), TYPES_INDEX, TYPES_HALF | TYPE(FLOAT32),
                    LIKE(0)},
    .output_types = {LIKE(SCALES)},
    .flags = OP_TAKES_PACKED,
    .rows = ROWS_GATHER_BLOCKS,
    .attributes = block_gather_attributes,
    .setup = block_gather_setup,
    .infer = block_gather_infer,
    .compute = block_gather_compute,
};
