/* A chain of epilogue operations, with any broadcasting. The result is dense. `convert` also reads
 * and writes 8-bit types, with the arithmetic of quantized/bytes.cl. */

/* Such a quotient is never halfway between two floats of the type. */
FUNCTION float round_quotient(float x, int type) {
    unsigned unit = type == GPU_FLOAT16 ? 1 << 13 : 1 << 16;
    return x != x ? x : float_from_bits((float_bits(x) + unit / 2) & -unit);
}

/* `has_bytes` is a constant. */
FUNCTION void run_chain(const elementwise_arguments *p, GLOBAL char *result,
                        GLOBAL const char *input, OPERAND_PARAMETERS, int has_bytes) {
    if (ITEM >= p->space.items.count)
        return;
    int last = p->space.items.rank - 1, count = left_in_row(&p->space, ITEM);
    int at = offset_of_four(&p->space, p->strides[1], ITEM), step = p->strides[1][last];
    float4 x = has_bytes ? load_quantized(input, at, step, count, p->x)
                         : load_four(input, at, step, count, p->x.type);
    NO_UNROLL
    for (int i = 0; i < p->epilogue.count; i++) {
        const gpu_epilogue_op *op = &p->epilogue.ops[i];
        GLOBAL const char *operand = pick_operand(SAME_OPERANDS, op->operand);
        const int *strides = p->strides[FIRST_OPERAND + op->operand];
        at = op->operand >= 0 ? offset_of_four(&p->space, strides, ITEM) : 0;
        if (op->code == EPILOGUE_CHECK_RANGE)
            check_range(operand, count, x);
        else if (has_bytes && op->code == EPILOGUE_ROUND_QUOTIENT)
            x = make_float4(round_quotient(x.x, op->type), round_quotient(x.y, op->type),
                            round_quotient(x.z, op->type), round_quotient(x.w, op->type));
        else if (has_bytes)
            x = apply_quantized_op(op, SAME_OPERANDS, at, strides[last], count, x);
        else
            x = apply_op_to_four(
                op, x,
                op->operand >= 0 ? load_four(operand, at, strides[last], count, op->type) : x);
    }
    at = offset_of_four(&p->space, p->strides[0], ITEM);
    if (has_bytes)
        store_quantized(result, at, count, p->y, x);
    else
        store_four(result, at, count, p->y.type, x);
}

KERNEL(elementwise, elementwise_arguments) {
    run_chain(&p, POINTER(0), POINTER(1), OPERANDS, 0);
}

KERNEL(convert, elementwise_arguments) {
    run_chain(&p, POINTER(0), POINTER(1), OPERANDS, 1);
}
