/* Elementwise operations whose operands are not all float32. They work on whole blocks, which lets
 * the compiler vectorise each for its own mix of widths. */
#ifndef CPU_ELEMENTWISE_TYPED_KERNELS_H
#define CPU_ELEMENTWISE_TYPED_KERNELS_H

#include "cpu/kernels.h"

#define TYPED_BLOCK 64

#define TYPES_COMPARED (TYPE(FLOAT32) | TYPES_INDEX | TYPE(BOOL))
#define TYPES_CONVERTED (TYPES_COMPARED | TYPES_HALF | TYPE(UINT8))

typedef enum typed_code {
    TYPED_EQUAL, /* these three take TYPES_COMPARED */
    TYPED_LESS,
    TYPED_LESS_OR_EQUAL,
    TYPED_AND, /* these take bool */
    TYPED_OR,
    TYPED_XOR,
    TYPED_NOT,
    TYPED_IS_NAN, /* float32 */
    TYPED_ADD,    /* these take TYPES_INDEX, and wrap */
    TYPED_SUBTRACT,
    TYPED_MULTIPLY,
    TYPED_WHERE,      /* any type of 1, 2, 4 or 8 bytes */
    TYPED_TO_FLOAT32, /* from TYPES_CONVERTED */
    TYPED_FROM_FLOAT32,
    TYPED_TO_INT64, /* from bool, uint8 and int32 */
    TYPED_FROM_INT64
} typed_code;

struct typed_kernels {
    /* `type` is that of the last input; for a conversion, the one that its code does not name. The
     * output overlaps no input. */
    void (*apply)(typed_code code, sard_type type, void *y, const void *a, const void *b,
                  const void *c, int64_t blocks);
};

DECLARE_KERNELS(typed);

#endif
