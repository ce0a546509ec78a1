/* The loops of a typed_function, which the compiler vectorises. */
#ifndef CPU_ELEMENTWISE_TYPED_LOOPS_H
#define CPU_ELEMENTWISE_TYPED_LOOPS_H

#include "cpu/elementwise/typed_kernels.h"
#include "cpu/simd/vector.h"

#define FOR_EACH_ELEMENT                                                                           \
    for (int64_t first = 0; first < blocks * TYPED_BLOCK; first += TYPED_BLOCK)                    \
        for (int64_t j = 0, i = first; j < TYPED_BLOCK; j++, i++)

/* The body of a `case`. */
#define EACH(statement)                                                                            \
    FOR_EACH_ELEMENT {                                                                             \
        statement;                                                                                 \
    }                                                                                              \
    break
#define A(c_type) ((const c_type *)a)[i]
#define B(c_type) ((const c_type *)b)[i]
#define C(c_type) ((const c_type *)c)[i]
#define Y(c_type) ((c_type *)y)[i]
#define IS_TRUE(operand) (operand(uint8_t) != 0)

/* Without a branch, which would keep the compiler from vectorising. */
ALWAYS_INLINE uint32_t choose32(bool condition, uint32_t when_true, uint32_t when_false) {
    return when_false ^ ((when_true ^ when_false) & -(uint32_t)condition);
}

#endif
