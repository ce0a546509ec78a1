/* Elementwise work with any broadcasting. Both kernels write a dense result. */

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

FUNCTION wide load_integer(GLOBAL const char *data, int at, map_type type) {
    if (type.size == 0)
        return 0;
    wide bits = load_bits(data, at, type.size);
    if (type.kind == CLASS_BOOL)
        return bits != 0;
    return type.kind == CLASS_SIGNED ? bits : bits & (((wide)1 << 8 * type.size) - 1);
}

FUNCTION float load_real(GLOBAL const char *data, int at, map_type type, float absent) {
    if (type.size == 0)
        return absent;
    return type.kind == CLASS_FLOAT ? load_float(data, at, type.float_type)
                                    : (float)load_integer(data, at, type);
}

FUNCTION int holds(int code, int is_less, int is_equal, int is_greater) {
    return code == MAP_EQUAL           ? is_equal
           : code == MAP_LESS          ? is_less
           : code == MAP_LESS_OR_EQUAL ? is_less || is_equal
           : code == MAP_GREATER       ? is_greater
                                       : is_greater || is_equal;
}

FUNCTION float map_reals(int code, float x, float y, float z) {
    switch (code) {
    case MAP_CAST:
        return x;
    case MAP_CLIP:
        return clamp_to(x, y, z);
    case MAP_IS_NAN:
        return (float)(x != x);
    default:
        return (float)holds(code, x<y, x == y, x> y);
    }
}

FUNCTION wide map_integers(int code, wide x, wide y) {
    switch (code) {
    case MAP_CAST:
        return x;
    case MAP_MAX:
        return x > y ? x : y;
    case MAP_MIN:
        return x < y ? x : y;
    case MAP_ADD:
        return (wide)((unsigned_wide)x + (unsigned_wide)y);
    case MAP_SUBTRACT:
        return (wide)((unsigned_wide)x - (unsigned_wide)y);
    case MAP_MULTIPLY:
        return (wide)((unsigned_wide)x * (unsigned_wide)y);
    case MAP_NEGATE:
        return (wide)(0 - (unsigned_wide)x);
    case MAP_AND:
        return x && y;
    case MAP_OR:
        return x || y;
    case MAP_XOR:
        return !x != !y;
    case MAP_NOT:
        return !x;
    default:
        return holds(code, x<y, x == y, x> y);
    }
}

/* Converts as the host's Cast does: NaN gives 0, and a number beyond int64 saturates. */
FUNCTION wide truncated(float x) {
    wide largest = (wide)(~(unsigned_wide)0 >> 1);
    return x != x ? 0 : x >= 9.223372e18F ? largest : x <= -9.223372e18F ? -largest - 1 : (wide)x;
}

KERNEL(map, map_arguments) {
    if (ITEM >= p.space.count)
        return;
    int first = offset_in(&p.space, p.strides[1], ITEM);
    int second = offset_in(&p.space, p.strides[2], ITEM);
    int third = offset_in(&p.space, p.strides[3], ITEM);
    map_type type = p.types[0];
    wide result;
    if (p.code == MAP_WHERE) {
        result = load_bits(POINTER(1), first, 1) ? load_bits(POINTER(2), second, type.size)
                                                 : load_bits(POINTER(3), third, type.size);
    } else if (type.kind == CLASS_FLOAT || p.types[1].kind == CLASS_FLOAT) {
        float real = map_reals(p.code, load_real(POINTER(1), first, p.types[1], 0),
                               load_real(POINTER(2), second, p.types[2], -INFINITY),
                               load_real(POINTER(3), third, p.types[3], INFINITY));
        if (type.kind == CLASS_FLOAT) {
            store_float(POINTER(0), ITEM, type.float_type, real);
            return;
        }
        result = type.kind == CLASS_BOOL ? real != 0 : truncated(real);
    } else {
        result = map_integers(p.code, load_integer(POINTER(1), first, p.types[1]),
                              load_integer(POINTER(2), second, p.types[2]));
    }
    store_bits(POINTER(0), ITEM, type.size, type.kind == CLASS_BOOL ? result != 0 : result);
}
