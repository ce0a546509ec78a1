/* One elementwise operator, for any types and with any broadcasting. The result is dense. */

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

FUNCTION float real_modulo(int code, float x, float y) {
    float rest = fmodf(x, y);
    if (code == MAP_REMAINDER)
        return rest;
    return rest == 0 ? copysignf(0.0F, y) : (rest < 0) != (y < 0) ? rest + y : rest;
}

FUNCTION float map_reals(const map_arguments *p, float x, float y, float z) {
    int code = p->code;
    switch (code) {
    case MAP_CAST:
        return x;
    case MAP_CLIP:
        return clamp_to(x, y, z);
    case MAP_IS_NAN:
        return (float)(x != x);
    case MAP_IS_INF:
        return (float)(x == INFINITY ? p->detects_positive : x == -INFINITY && p->detects_negative);
    case MAP_MODULO:
    case MAP_REMAINDER:
        return real_modulo(code, x, y);
    case MAP_POWER:
        return powf(x, y);
    case MAP_THRESHOLDED_RELU:
        return x > p->threshold ? x : 0;
    case MAP_TAN:
        return tanf(x);
    case MAP_ASIN:
        return asinf(x);
    case MAP_ACOS:
        return acosf(x);
    case MAP_ATAN:
        return atanf(x);
    case MAP_SINH:
        return sinhf(x);
    case MAP_COSH:
        return coshf(x);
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
    case MAP_ABS: /* a negation would become an intrinsic that Oclgrind lacks */
        return (wide)((unsigned_wide)x * (unsigned_wide)((x > 0) - (x < 0)));
    case MAP_SIGN:
        return (x > 0) - (x < 0);
    case MAP_AND:
        return x & y;
    case MAP_OR:
        return x | y;
    case MAP_XOR:
        return x ^ y;
    case MAP_NOT:
        return !x;
    case MAP_BITWISE_NOT:
        return ~x;
    default:
        return holds(code, x<y, x == y, x> y);
    }
}

/* Dividing the smallest integer by -1 wraps around, as it does on the host. */
FUNCTION wide divide_integers(int code, wide x, wide y, GLOBAL int *fault) {
    if (y == 0 && claim_flag(fault))
        fault[1] = DIVISION_FAULT;
    if (y == 0 || y == -1)
        return code == MAP_DIVIDE ? map_integers(MAP_NEGATE, x, 0) : 0;
    wide quotient = x / y, rest = x - quotient * y;
    if (code == MAP_DIVIDE)
        return quotient;
    return code == MAP_MODULO && rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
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
    } else if (p.code == MAP_ONE_HOT) {
        wide index = p.types[1].kind == CLASS_FLOAT
                         ? truncated(load_float(POINTER(1), first, p.types[1].float_type))
                         : load_integer(POINTER(1), first, p.types[1]);
        result = load_bits(POINTER(2), index == third || index == third - p.depth, type.size);
    } else if (type.kind == CLASS_FLOAT || p.types[1].kind == CLASS_FLOAT) {
        float real = map_reals(&p, load_real(POINTER(1), first, p.types[1], 0),
                               load_real(POINTER(2), second, p.types[2], -INFINITY),
                               load_real(POINTER(3), third, p.types[3], INFINITY));
        if (type.kind == CLASS_FLOAT) {
            store_float(POINTER(0), ITEM, type.float_type, real);
            return;
        }
        result = type.kind == CLASS_BOOL ? real != 0 : truncated(real);
    } else {
        wide x = load_integer(POINTER(1), first, p.types[1]);
        wide y = load_integer(POINTER(2), second, p.types[2]);
        if (p.code == MAP_CLIP) {
            result = p.types[2].size > 0 && y > x ? y : x;
            wide z = load_integer(POINTER(3), third, p.types[3]);
            result = p.types[3].size > 0 && z < result ? z : result;
        } else if (p.code == MAP_DIVIDE || p.code == MAP_MODULO || p.code == MAP_REMAINDER) {
            result = divide_integers(p.code, x, y, (GLOBAL int *)POINTER(4));
        } else {
            result = map_integers(p.code, x, y);
        }
    }
    store_bits(POINTER(0), ITEM, type.size, type.kind == CLASS_BOOL ? result != 0 : result);
}
