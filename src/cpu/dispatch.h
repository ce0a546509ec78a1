/* Chooses a variant of some kernels for the CPU provider. See kernels.h. */
#ifndef CPU_DISPATCH_H
#define CPU_DISPATCH_H

#include "cpu/kernels.h"
#include "plan/provider.h"

typedef struct cpu_provider {
    provider base;
    const char *isa_name;
    unsigned needs, allows; /* machine_feature bits; the second are used if the machine has them */
    atomic_uint features;   /* those in use; set when the provider is opened */
} cpu_provider;

static inline unsigned cpu_features(const provider *cpu) {
    return atomic_load_explicit(&((const cpu_provider *)cpu)->features, memory_order_relaxed);
}

static inline const void *best_variant(const kernel_variant *variant, const provider *cpu) {
    unsigned missing = ~cpu_features(cpu);
    while (variant->features & missing)
        variant++;
    return variant->kernels;
}

#define KERNELS(name, cpu) ((const struct name##_kernels *)best_variant(name##_variants, cpu))

#endif
