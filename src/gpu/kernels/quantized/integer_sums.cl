/* Turns the sums of an integer product into its result. Sums are unsigned, so that they wrap. */

FUNCTION int zero_point_of_a(const integer_arguments *p, OPERAND_PARAMETERS) {
    return p->a_zero_operand < 0
               ? p->a_zero
               : byte_at(pick_operand(SAME_OPERANDS, p->a_zero_operand), 0, p->product.a_type);
}

/* The sums of the weights' columns, which their zero points follow. */
FUNCTION GLOBAL const int *column_sums_of(const integer_arguments *p, GLOBAL const char *b) {
    return (GLOBAL const int *)(b + p->weights.sums_at);
}

/* What four columns of the result need in every row. */
typedef struct result_columns {
    int first, count; /* `count` may be more than four, or less than one */
    int width;        /* of the result */
    unsigned biases[4];
    float4 scales;
} result_columns;

/* `column` counts within the batch, which for a convolution is a group. */
FUNCTION result_columns columns_of(const integer_arguments *p, OPERAND_PARAMETERS, int batch,
                                   int column) {
    const matmul_arguments *product = &p->product;
    result_columns own;
    own.first = column + (p->is_convolution ? batch * product->columns : 0);
    own.count = product->columns - column;
    own.width = product->columns * (p->is_convolution ? product->batches.count : 1);
    GLOBAL const unsigned *biases =
        (GLOBAL const unsigned *)pick_operand(SAME_OPERANDS, p->bias.operand);
    UNROLL
    for (int i = 0; i < 4; i++)
        own.biases[i] =
            p->bias.size == 4 && i < own.count ? biases[(own.first + i) * p->bias.step] : 0;
    own.scales = splat(1);
    if (p->scale.operand >= 0)
        own.scales = load_four(pick_operand(SAME_OPERANDS, p->scale.operand),
                               own.first * p->scale.step, p->scale.step, own.count, GPU_FLOAT32);
    return own;
}

FUNCTION float with_wide_bias(const integer_arguments *p, GLOBAL const char *biases,
                              const result_columns *columns, int i, unsigned sum) {
    int column = columns->first + min(i, columns->count - 1);
    return (float)(((GLOBAL const wide *)biases)[column * p->bias.step] + (int)sum);
}

/* Stores four whole sums. `row` counts through all batches. */
FUNCTION void store_integer_sums(const integer_arguments *p, GLOBAL char *y, OPERAND_PARAMETERS,
                                 const result_columns *columns, int row, uint4 sums) {
    int at = row * columns->width + columns->first, count = columns->count;
    unsigned totals[4] = {sums.x + columns->biases[0], sums.y + columns->biases[1],
                          sums.z + columns->biases[2], sums.w + columns->biases[3]};
    if (p->gives_sums) {
        UNROLL
        for (int i = 0; i < 4; i++)
            if (i < count)
                ((GLOBAL unsigned *)y)[at + i] = totals[i];
        return;
    }
    float4 x = make_float4((float)(int)totals[0], (float)(int)totals[1], (float)(int)totals[2],
                           (float)(int)totals[3]);
    if (p->bias.size == 8) {
        GLOBAL const char *biases = pick_operand(SAME_OPERANDS, p->bias.operand);
        x = make_float4(with_wide_bias(p, biases, columns, 0, sums.x),
                        with_wide_bias(p, biases, columns, 1, sums.y),
                        with_wide_bias(p, biases, columns, 2, sums.z),
                        with_wide_bias(p, biases, columns, 3, sums.w));
    }
    x = scaled(x, columns->scales);
    NO_UNROLL
    for (int i = 0; i < p->product.epilogue.count; i++) {
        const gpu_epilogue_op *op = &p->product.epilogue.ops[i];
        x = apply_quantized_op(op, SAME_OPERANDS,
                               row * op->row_stride + columns->first * op->column_stride,
                               op->column_stride, count, x);
    }
    store_quantized(y, at, count, p->y, x);
}
