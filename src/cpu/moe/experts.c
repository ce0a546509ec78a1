#include "cpu/moe/experts.h"

#include "cpu/matmul/gemm.h"
#include "cpu/quantized/weight_only.h"

static sard_status pack_floats(preparer *p, const quantized_matrix *m, packed_experts *packed) {
    int64_t floats = gemm_packed_size(p->provider, m->depth, m->columns);
    int64_t form[] = {m->count, m->depth, m->columns};
    void *data;
    TRY(pack_float_weights(p, m->codes, form, sizeof form, m->count * floats, &packed->weights,
                           &data));
    for (int64_t expert = 0; data && expert < m->count; expert++)
        gemm_pack_in_parallel(p->provider, p->pool,
                              &(gemm_source){.data = (const float *)m->codes->facts.data +
                                                     expert * m->columns * m->depth,
                                             .taps = 1,
                                             .depth = m->depth,
                                             .columns = m->columns,
                                             .depth_stride = 1,
                                             .column_stride = m->depth},
                              (float *)data + expert * floats);
    packed->format = EXPERTS_FLOAT32;
    packed->expert_bytes = floats * (int64_t)sizeof(float);
    return SARD_OK;
}

static sard_status pack_weight_only(preparer *p, quantized_matrix m, packed_experts *packed) {
    if (!m.bits)
        m.bits = (int)sard_type_bits(m.codes->facts.type);
    TRY(weight_only_pack(p, &m, &packed->weight_only, &packed->weights));
    packed->format = EXPERTS_WEIGHT_ONLY;
    packed->expert_bytes = weight_only_matrix_bytes(&packed->weight_only);
    return SARD_OK;
}

static sard_status pack_integers(preparer *p, const quantized_matrix *m, packed_experts *packed) {
    TRY(nbits_pack(p, m, &packed->integer, &packed->weights));
    packed->format = EXPERTS_INTEGER;
    packed->expert_bytes = nbits_matrix_bytes(&packed->integer);
    return SARD_OK;
}

sard_status experts_pack(preparer *p, const quantized_matrix *matrices, bool may_round,
                         packed_experts *packed) {
    *packed = (packed_experts){.depth = matrices->depth, .columns = matrices->columns};
    bool has_whole_blocks =
        !matrices->packs_zeros_by_column && matrices->depth % matrices->block_size == 0;
    if (is_float32(matrices->codes))
        TRY(pack_floats(p, matrices, packed));
    else if (may_round && has_whole_blocks && is_float32(matrices->scales))
        TRY(pack_integers(p, matrices, packed));
    else
        TRY(pack_weight_only(p, *matrices, packed));
    value *constants[] = {matrices->codes, matrices->scales, matrices->zero_points};
    for (size_t i = 0; i < COUNT_OF(constants); i++)
        if (constants[i])
            preparer_spend(p, constants[i]);
    return SARD_OK;
}

size_t experts_scratch_bytes(const provider *cpu, const packed_experts *packed, int64_t rows) {
    if (packed->format == EXPERTS_INTEGER)
        return (size_t)min_i64(rows, KERNELS(nbits, cpu)->few_rows) *
               (EXPERT_BLOCK_COLUMNS * sizeof(float) +
                (size_t)packed->integer.spans * sizeof(nbits_span));
    bool widens =
        packed->format == EXPERTS_WEIGHT_ONLY && rows > KERNELS(weight_only, cpu)->few_rows;
    return widens ? (size_t)packed->depth * WEIGHT_ONLY_PANEL * sizeof(float) : 0;
}

static void multiply_floats(const provider *cpu, const packed_experts *packed,
                            const expert_block *block, const bound_epilogue *bias) {
    gemm_multiply(cpu,
                  (gemm_block){.rows = block->rows,
                               .columns = block->columns,
                               .taps = 1,
                               .depth = packed->depth,
                               .a = block->a,
                               .a_stride = packed->depth,
                               .b = (const float *)block->weights + block->column * packed->depth,
                               .c = block->c + block->column,
                               .c_stride = packed->columns,
                               .epilogue = bias,
                               .column = block->column});
}

static void multiply_weight_only(const provider *cpu, const weight_only_layout *layout,
                                 const expert_block *block, const bound_epilogue *bias,
                                 float *scratch) {
    const struct weight_only_kernels *kernels = KERNELS(weight_only, cpu);
    int64_t width = block->rows == 1 ? block->columns : WEIGHT_ONLY_PANEL;
    for (int64_t column = block->column, end = column + block->columns; column < end;
         column += width) {
        weight_only_block part = {.layout = layout,
                                  .panel = block->weights + column / WEIGHT_ONLY_PANEL *
                                                                weight_only_panel_bytes(layout),
                                  .rows = block->rows,
                                  .columns = min_i64(width, end - column),
                                  .a = block->a,
                                  .c = block->c,
                                  .epilogue = bias,
                                  .column = column};
        if (block->rows > kernels->few_rows)
            weight_only_multiply_widened(cpu, &part, scratch, false);
        else
            kernels->multiply(&part);
    }
}

/* An expert gets only a share of the tokens, so its rows stream the packed weights. */
static void multiply_integers(const provider *cpu, const nbits_layout *layout,
                              const expert_block *block, const bound_epilogue *bias,
                              float *scratch) {
    const struct nbits_kernels *kernels = KERNELS(nbits, cpu);
    const uint8_t *panels = block->weights + block->column / layout->panel * layout->panel_bytes;
    nbits_sums sums = {.data = scratch,
                       .stride = EXPERT_BLOCK_COLUMNS,
                       .column = block->column,
                       .columns = block->columns};
    for (; sums.row < block->rows; sums.row += sums.rows) {
        sums.rows = min_i64(kernels->few_rows, block->rows - sums.row);
        nbits_span *rounded = (nbits_span *)(scratch + sums.rows * sums.stride);
        for (int64_t row = 0; row < sums.rows; row++)
            kernels->quantize_row(layout, block->a + (sums.row + row) * layout->depth,
                                  rounded + row, sums.rows);
        kernels->multiply_rows(layout, rounded, panels, &sums);
        kernels->store(&sums, bias, block->c, layout->columns);
    }
}

void experts_multiply(const provider *cpu, const packed_experts *packed, const expert_block *block,
                      void *scratch) {
    tensor numbers = {.data = (void *)block->bias};
    bound_epilogue bias = {.kernels = KERNELS(elementwise, cpu),
                           .bias = block->bias ? &numbers : NULL};
    if (packed->format == EXPERTS_FLOAT32)
        multiply_floats(cpu, packed, block, &bias);
    else if (packed->format == EXPERTS_WEIGHT_ONLY)
        multiply_weight_only(cpu, &packed->weight_only, block, &bias, scratch);
    else
        multiply_integers(cpu, &packed->integer, block, &bias, scratch);
}
