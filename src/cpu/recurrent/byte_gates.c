#include "cpu/recurrent/byte_gates.h"

#include "cpu/dispatch.h"

#include <string.h>

static int8_t signed_code(const tensor *bytes, int64_t index) {
    uint8_t flip = bytes->type == SARD_UINT8 ? 0x80 : 0;
    return (int8_t)((bytes->data ? ((const uint8_t *)bytes->data)[index] : 0) ^ flip);
}

/* `column` counts through all the directions. */
static void pack_column(const node *dequantize, int64_t column, uint8_t *packed) {
    const tensor *codes = &dequantize->inputs[0]->facts;
    const value *zeros = node_input(dequantize, 2);
    int64_t depth = codes->shape[2], columns = codes->shape[1];
    int64_t place = column % columns % BYTE_GATES_PANEL;
    uint8_t *panel = packed + column / columns * byte_gates_size(depth, columns) +
                     column % columns / BYTE_GATES_PANEL * byte_gates_panel_bytes(depth);
    ((float *)panel)[place] = ((const float *)dequantize->inputs[1]->facts.data)[column];
    ((float *)panel)[BYTE_GATES_PANEL + place] =
        signed_code(zeros ? &zeros->facts : &(tensor){.type = codes->type}, column);
    int8_t *pairs = (int8_t *)panel + BYTE_GATES_HEADER + 2 * place;
    for (int64_t k = 0; k < depth; k++)
        pairs[(k - k % 2) * BYTE_GATES_PANEL + k % 2] = signed_code(codes, column * depth + k);
}

sard_status byte_gates_pack(preparer *p, const node *dequantize, int32_t *number) {
    const tensor *codes = &dequantize->inputs[0]->facts;
    int64_t form[] = {codes->type, codes->shape[1], codes->shape[2], 0, 0};
    TRY(preparer_digest(p, dequantize->inputs[1], &form[3]));
    TRY(preparer_digest(p, node_input(dequantize, 2), &form[4]));
    size_t size = (size_t)(codes->shape[0] * byte_gates_size(codes->shape[2], codes->shape[1]));
    void *packed;
    TRY(preparer_pack(p, dequantize->inputs[0], form, sizeof form, size, number, &packed));
    if (packed)
        memset(packed, 0, size);
    for (int64_t column = 0; packed && column < tensor_span(codes, 0, 2); column++)
        pack_column(dequantize, column, packed);
    for (int i = 0; i < dequantize->input_count; i++)
        if (dequantize->inputs[i])
            preparer_spend(p, dequantize->inputs[i]);
    return SARD_OK;
}

typedef struct gates_job {
    const struct byte_gates_kernels *kernels;
    const byte_gates_row *first;
    int64_t rows;
} gates_job;

static void multiply_panels(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const gates_job *job = arguments;
    byte_gates_row row = *job->first;
    int64_t column = begin * BYTE_GATES_PANEL;
    row.columns = min_i64(end * BYTE_GATES_PANEL, row.columns) - column;
    row.panels += begin * byte_gates_panel_bytes(row.depth);
    row.bias = row.bias ? row.bias + column : NULL;
    for (int64_t r = 0; r < job->rows; r++) {
        row.state = job->first->state + r * row.depth;
        row.gates = job->first->gates + r * job->first->columns + column;
        job->kernels->multiply(&row);
    }
}

void byte_gates_multiply(const provider *cpu, thread_pool *pool, const byte_gates_row *first,
                         int64_t rows) {
    gates_job job = {.kernels = KERNELS(byte_gates, cpu), .first = first, .rows = rows};
    int64_t panels = divide_up(first->columns, BYTE_GATES_PANEL);
    if (pool)
        parallel_ranges(pool, panels, divide_up(panels, pool->threads), multiply_panels, &job);
    else
        multiply_panels(&job, 0, panels, 0);
}
