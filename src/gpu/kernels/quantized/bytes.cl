/* Reads and writes tensors of 8-bit types, four elements to a word, and applies epilogues that have
 * such operands. The arithmetic is that of the plain kernels, bit for bit. */
#ifndef GPU_KERNELS_QUANTIZED_BYTES_CL
#define GPU_KERNELS_QUANTIZED_BYTES_CL

/* Adding this to a small number rounds it to an integer, which is then in the sum's low bits. A GPU
 * adds several times as fast as it converts. */
#define ROUNDER 12582912.0F

FUNCTION int is_byte_type(int type) {
    return type >= GPU_INT8;
}

FUNCTION int byte_at(GLOBAL const char *data, int at, int type) {
    int bits = ((GLOBAL const unsigned char *)data)[at];
    return type == GPU_INT8 ? (bits ^ 0x80) - 0x80 : bits;
}

/* Loads `count` bytes `step` apart, padded to four with zeros. */
FUNCTION unsigned load_bytes(GLOBAL const char *data, int at, int step, int count) {
    if (count >= 4 && step == 1 && (size_t)(data + at) % 4 == 0)
        return *(GLOBAL const unsigned *)(data + at);
    unsigned bits = 0;
    NO_UNROLL
    for (int i = 0; i < count && i < 4; i++)
        bits |= (unsigned)byte_at(data, at + i * step, GPU_UINT8) << 8 * i;
    return bits;
}

FUNCTION void store_bytes(GLOBAL char *data, int at, int count, unsigned bits) {
    if (count >= 4 && (size_t)(data + at) % 4 == 0) {
        *(GLOBAL unsigned *)(data + at) = bits;
        return;
    }
    NO_UNROLL
    for (int i = 0; i < count && i < 4; i++)
        data[at + i] = (char)(bits >> 8 * i);
}

/* Reads the low byte of `bits` without subnormal arithmetic, which a device may lack. */
FUNCTION float widen_float8(unsigned bits, int type) {
    unsigned magnitude = bits & 0x7f, bias = type == GPU_FLOAT8_E4M3 ? 7 : 15;
    float x = float_from_bits((magnitude << (bias == 7 ? 20 : 21)) + ((127 - bias) << 23));
    float subnormal = 2 * x - float_from_bits((128 - bias) << 23);
    x = subnormal < x ? subnormal : x;
    if (magnitude >= (bias == 7 ? 0x7f : 0x7c))
        x = magnitude == 0x7c ? INFINITY : NAN;
    return float_from_bits(float_bits(x) | (bits & 0x80) << 24);
}

FUNCTION float4 offset_by(float4 x, float y) {
    return make_float4(x.x + y, x.y + y, x.z + y, x.w + y);
}

FUNCTION float4 widen_bytes(unsigned bits, int type) {
    if (type > GPU_UINT8)
        return make_float4(widen_float8(bits, type), widen_float8(bits >> 8, type),
                           widen_float8(bits >> 16, type), widen_float8(bits >> 24, type));
    unsigned rounder = float_bits(ROUNDER);
    bits ^= type == GPU_INT8 ? 0x80808080 : 0;
    return offset_by(make_float4(float_from_bits(rounder | (bits & 0xff)),
                                 float_from_bits(rounder | (bits >> 8 & 0xff)),
                                 float_from_bits(rounder | (bits >> 16 & 0xff)),
                                 float_from_bits(rounder | bits >> 24)),
                     type == GPU_INT8 ? -ROUNDER - 128 : -ROUNDER);
}

FUNCTION float4 scaled(float4 x, float4 scale) {
    return make_float4(exact_product(x.x, scale.x), exact_product(x.y, scale.y),
                       exact_product(x.z, scale.z), exact_product(x.w, scale.w));
}

/* load_four for any type. */
FUNCTION float4 load_quantized(GLOBAL const char *data, int at, int step, int count,
                               gpu_quantization from) {
    if (!is_byte_type(from.type))
        return load_four(data, at, step, count, from.type);
    float4 codes = widen_bytes(load_bytes(data, at, step, count), from.type);
    return scaled(offset_by(codes, -from.zero), splat(from.scale));
}

/* NaN gives the lowest code. */
FUNCTION float saturate_code(float x, float lowest) {
    x = x > lowest ? x : lowest;
    return x < lowest + 255 ? x : lowest + 255;
}

/* The codes less their zero point, plus ROUNDER. */
FUNCTION float4 round_to_codes(float4 x, gpu_quantization to) {
    if (to.scale != 1)
        x = make_float4(x.x / to.scale, x.y / to.scale, x.z / to.scale, x.w / to.scale);
    float lowest = (to.type == GPU_INT8 ? -128 : 0) - to.zero;
    return offset_by(make_float4(saturate_code(x.x, lowest), saturate_code(x.y, lowest),
                                 saturate_code(x.z, lowest), saturate_code(x.w, lowest)),
                     ROUNDER);
}

/* store_four for floats, int8 and uint8. */
FUNCTION void store_quantized(GLOBAL char *data, int at, int count, gpu_quantization to, float4 x) {
    if (!is_byte_type(to.type)) {
        store_four(data, at, count, to.type, x);
        return;
    }
    x = offset_by(round_to_codes(x, to), to.zero);
    store_bytes(data, at, count,
                (float_bits(x.x) & 0xff) | (float_bits(x.y) & 0xff) << 8 |
                    (float_bits(x.z) & 0xff) << 16 | float_bits(x.w) << 24);
}

FUNCTION gpu_quantization quantization_of(int type, float scale, float zero) {
    gpu_quantization result = {type, scale, zero};
    return result;
}

/* Applies an operation whose operand, if it has one, lies `at` and `step` apart. */
FUNCTION float4 apply_quantized_op(const gpu_epilogue_op *op, OPERAND_PARAMETERS, int at, int step,
                                   int count, float4 x) {
    gpu_quantization codes = quantization_of(op->type, op->alpha, op->beta);
    if (op->code == EPILOGUE_QUANTIZE)
        return offset_by(round_to_codes(x, codes), -ROUNDER);
    float4 y = splat(op->alpha);
    if (op->operand >= 0)
        y = load_quantized(pick_operand(SAME_OPERANDS, op->operand), at, step, count, codes);
    if (op->code == EPILOGUE_SCALE || op->code == EPILOGUE_MULTIPLY)
        return scaled(x, y);
    return apply_op_to_four(op, x, y);
}

#endif
