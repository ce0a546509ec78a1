#include "base/minifloat.h"

#include <math.h>
#include <string.h>

typedef struct format {
    int mantissa_bits, bias;
    uint32_t sign;     /* the sign bit */
    uint32_t largest;  /* the code of the largest finite number */
    uint32_t infinity; /* 0 where there is none */
    uint32_t nan;      /* equal to `sign` in the formats without a negative zero */
} format;

static const format formats[] = {
    [SARD_FLOAT16] = {10, 15, 0x8000, 0x7bff, 0x7c00, 0x7e00},
    [SARD_BFLOAT16] = {7, 127, 0x8000, 0x7f7f, 0x7f80, 0x7fc0},
    [SARD_FLOAT8_E4M3FN] = {3, 7, 0x80, 0x7e, 0, 0x7f},
    [SARD_FLOAT8_E4M3FNUZ] = {3, 8, 0x80, 0x7f, 0, 0x80},
    [SARD_FLOAT8_E5M2] = {2, 15, 0x80, 0x7b, 0x7c, 0x7e},
    [SARD_FLOAT8_E5M2FNUZ] = {2, 16, 0x80, 0x7f, 0, 0x80},
    [SARD_FLOAT4_E2M1] = {1, 1, 0x8, 0x7, 0, 0x8},
};

static double power_of_two(int exponent) {
    uint64_t bits = (uint64_t)(exponent + 1023) << 52;
    double number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

static int binary_exponent(double magnitude) {
    uint64_t bits;
    memcpy(&bits, &magnitude, sizeof bits);
    return (int)(bits >> 52) - 1023;
}

static bool lacks_negative_zero(sard_type type) {
    return type == SARD_FLOAT8_E4M3FNUZ || type == SARD_FLOAT8_E5M2FNUZ;
}

float minifloat_decode(sard_type type, uint32_t code) {
    if (type == SARD_FLOAT8_E8M0)
        return code == 0xff ? NAN : (float)power_of_two((int)code - 127);
    const format *f = &formats[type];
    if (code == f->sign && lacks_negative_zero(type))
        return NAN;
    uint32_t magnitude = code & (f->sign - 1), one = 1U << f->mantissa_bits;
    int exponent = (int)(magnitude >> f->mantissa_bits);
    double number;
    if (magnitude > f->largest)
        number = magnitude == f->infinity ? INFINITY : NAN;
    else if (exponent == 0)
        number = magnitude * power_of_two(1 - f->bias - f->mantissa_bits);
    else
        number =
            (one | (magnitude & (one - 1))) * power_of_two(exponent - f->bias - f->mantissa_bits);
    /* A branch on the sign would be mispredicted for every second weight. */
    return copysignf((float)number, (float)-(int32_t)(code & f->sign));
}

static uint32_t encode_exponent_only(double number, bool saturate) {
    if (isnan(number))
        return 0xff;
    double magnitude = fabs(number);
    if (magnitude > 0x1p127 || magnitude < 0x1p-127)
        return !saturate ? 0xff : magnitude > 1 ? 0xfe : 0;
    int exponent = binary_exponent(magnitude);
    return (uint32_t)(exponent + 127 + (magnitude > power_of_two(exponent)));
}

uint32_t minifloat_encode(sard_type type, double number, bool saturate) {
    if (type == SARD_FLOAT8_E8M0)
        return encode_exponent_only(number, saturate);
    const format *f = &formats[type];
    uint32_t sign = signbit(number) ? f->sign : 0, code = UINT32_MAX;
    if (isnan(number))
        return sign | f->nan;
    double magnitude = fabs(number);
    int exponent = binary_exponent(magnitude), lowest = 1 - f->bias;
    if (exponent < lowest)
        exponent = lowest;
    if (exponent <= 128) {
        /* Adding 2^52 rounds to an integer. A carry out of the mantissa lands in the exponent. */
        double steps = magnitude * power_of_two(f->mantissa_bits - exponent) + 0x1p52 - 0x1p52;
        code = ((uint32_t)(exponent - lowest) << f->mantissa_bits) + (uint32_t)steps;
    }
    if (code > f->largest)
        code = saturate || type == SARD_FLOAT4_E2M1 ? f->largest
               : f->infinity                        ? f->infinity
                                                    : f->nan;
    return code == 0 && lacks_negative_zero(type) ? 0 : sign | code;
}
