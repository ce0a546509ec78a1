/* A chain of epilogue operations, with any broadcasting. The result is dense. */

KERNEL(elementwise, elementwise_arguments) {
    if (ITEM >= p.space.items.count)
        return;
    int last = p.space.items.rank - 1, count = left_in_row(&p.space, ITEM);
    float4 x = load_four(POINTER(1), offset_of_four(&p.space, p.strides[1], ITEM),
                         p.strides[1][last], count, p.type);
    NO_UNROLL
    for (int i = 0; i < p.epilogue.count; i++) {
        const gpu_epilogue_op *op = &p.epilogue.ops[i];
        float4 y = x;
        if (op->code == EPILOGUE_CHECK_RANGE) {
            check_range(pick_operand(OPERANDS, op->operand), count, x);
            break;
        }
        if (op->operand >= 0) {
            const int *strides = p.strides[FIRST_OPERAND + op->operand];
            y = load_four(pick_operand(OPERANDS, op->operand),
                          offset_of_four(&p.space, strides, ITEM), strides[last], count, op->type);
        }
        x = apply_op_to_four(op, x, y);
    }
    store_four(POINTER(0), offset_of_four(&p.space, p.strides[0], ITEM), count, p.result_type, x);
}
