/* How the calling thread rounds, and whether it flushes subnormal numbers to zero. */
#ifndef BASE_FLOAT_MODE_H
#define BASE_FLOAT_MODE_H

#include <stdint.h>

/* The bits of a mode that flush subnormal operands and results. */
#if defined(__x86_64__)
#define FLOAT_MODE_FLUSHES 0x8040U
#elif defined(__aarch64__)
#define FLOAT_MODE_FLUSHES (1U << 24)
#else
#define FLOAT_MODE_FLUSHES 0U
#endif

static inline uint64_t float_mode(void) {
    uint64_t mode = 0;
#if defined(__x86_64__)
    mode = __builtin_ia32_stmxcsr() & ~0x3fU; /* without the flags of past exceptions */
#elif defined(__aarch64__)
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
#endif
    return mode;
}

static inline void adopt_float_mode(uint64_t mode) {
    if (mode == float_mode())
        return;
#if defined(__x86_64__)
    __builtin_ia32_ldmxcsr((unsigned)mode);
#elif defined(__aarch64__)
    __asm__ volatile("msr fpcr, %0" : : "r"(mode));
#endif
}

#endif
