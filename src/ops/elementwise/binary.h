/* What the operators that combine two broadcast inputs have in common. */
#ifndef OPS_ELEMENTWISE_BINARY_H
#define OPS_ELEMENTWISE_BINARY_H

#include "ops/core/op.h"

typedef enum binary_operation {
    BINARY_ADD,
    BINARY_SUBTRACT,
    BINARY_MULTIPLY,
    BINARY_DIVIDE,
    BINARY_MODULO,    /* with the sign of the divisor */
    BINARY_REMAINDER, /* with the sign of the dividend */
    BINARY_POWER,
    BINARY_MINIMUM,
    BINARY_MAXIMUM,
    BINARY_PRELU,
    BINARY_AND,
    BINARY_OR,
    BINARY_XOR,
    BINARY_SHIFT_LEFT,
    BINARY_SHIFT_RIGHT,
    BINARY_EQUAL,
    BINARY_LESS,
    BINARY_LESS_OR_EQUAL,
    BINARY_GREATER,
    BINARY_GREATER_OR_EQUAL
} binary_operation;

/* The kernel of a definition whose `detail` points to its operation. */
sard_status binary_compute(const op_call *call);

/* Sets each of `count` elements of `y` to a combination of those of `a` and `b`, all of one real
 * type. `y` may be `a`. Returns NULL, or for a division or power of integers that fails, why. */
const char *binary_combine(binary_operation operation, sard_type type, void *y, const void *a,
                           const void *b, int64_t count);

/* The parameters of Mod and of BitShift, each of which has two operations. */
typedef struct binary_parameters {
    int64_t fmod;
    int direction; /* 1 for RIGHT */
} binary_parameters;

#endif
