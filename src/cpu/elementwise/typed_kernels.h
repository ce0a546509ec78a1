/* The elementwise operations that no epilogue has, most of them on other types than float32. They
 * work on whole blocks, which lets the compiler vectorise each for its own mix of widths. */
#ifndef CPU_ELEMENTWISE_TYPED_KERNELS_H
#define CPU_ELEMENTWISE_TYPED_KERNELS_H

#include "cpu/kernels.h"

#define TYPED_BLOCK 64
#define TYPED_MOST_BLOCKS 16

#define TYPES_ORDERED_INTEGER (TYPES_INDEX | TYPE(INT8) | TYPE(UINT8))
#define TYPES_ORDERED (TYPES_ORDERED_INTEGER | TYPE(FLOAT64))
#define TYPES_COMPARED (TYPES_ORDERED | TYPE(FLOAT32) | TYPE(BOOL))
/* Every element of these types is exact both in float32 and in int32. */
#define TYPES_SMALL_INTEGER (TYPE(BOOL) | TYPE(INT8) | TYPE(UINT8) | TYPE(INT16) | TYPE(UINT16))

/* The rules in typed.c say which types each operation takes. */
typedef enum typed_code {
    TYPED_CAST, /* for cast_kernels */

    TYPED_EQUAL, /* from here on for typed_kernels */
    TYPED_LESS,
    TYPED_LESS_OR_EQUAL,
    TYPED_AND,
    TYPED_OR,
    TYPED_XOR,
    TYPED_NOT,
    TYPED_IS_NAN,
    TYPED_IS_INF, /* `alpha` is not 0 to detect the negative one, and `beta` the positive */
    TYPED_WHERE,

    TYPED_ADD, /* from here on for arithmetic_kernels; integers wrap */
    TYPED_SUBTRACT,
    TYPED_MULTIPLY,
    TYPED_DIVIDE,
    TYPED_MODULO,    /* with the sign of the divisor */
    TYPED_REMAINDER, /* with the sign of the dividend */
    TYPED_MINIMUM,
    TYPED_MAXIMUM,
    TYPED_CLIP,
    TYPED_RELU,
    TYPED_NEGATE,
    TYPED_ABS,
    TYPED_SIGN,
    TYPED_BITWISE_AND,
    TYPED_BITWISE_OR,
    TYPED_BITWISE_XOR,
    TYPED_BITWISE_NOT,
    TYPED_SHIFT_LEFT,
    TYPED_SHIFT_RIGHT,
    TYPED_SQRT,
    TYPED_TANH,
    TYPED_ATAN,
    TYPED_ASIN,
    TYPED_ACOS,
    TYPED_THRESHOLD, /* 0 unless above `alpha` */
    TYPED_SHRINK     /* by `beta`, beyond `alpha` */
} typed_code;

typedef struct typed_operation {
    typed_code code;
    sard_type type, result_type; /* the first is that of the last input */
    float alpha, beta;
} typed_operation;

/* Computes up to TYPED_MOST_BLOCKS blocks, or any number for a cast from float32 to 16-bit floats.
 * The output overlaps no input, and an input that the
 * operation lacks repeats `a`. A cast to integers or a division of integers returns false if it
 * meets rare numbers, which it leaves to the plain kernel. */
typedef bool typed_function(const typed_operation *what, void *restrict y, const void *restrict a,
                            const void *restrict b, const void *restrict c, int64_t blocks);

struct typed_kernels {
    typed_function *apply;
};

struct arithmetic_kernels {
    typed_function *apply;
};

struct cast_kernels {
    typed_function *apply;
};

DECLARE_KERNELS(typed);
DECLARE_KERNELS(arithmetic);
DECLARE_KERNELS(cast);

/* Whether cast_kernels converts between these two different types. */
static inline bool cast_has_kernel(sard_type from, sard_type to) {
    type_set integers = TYPES_SMALL_INTEGER | TYPES_INDEX;
    if (from == SARD_FLOAT64)
        return type_in(to, TYPE(FLOAT32) | TYPES_INDEX);
    if (type_in(from, TYPES_INDEX) && to == SARD_BFLOAT16) /* float32 between would round twice */
        return false;
    return type_in(from, integers | TYPES_FLOAT) && type_in(to, integers | TYPES_FLOAT);
}

#endif
