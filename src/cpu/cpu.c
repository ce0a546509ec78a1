#include "cpu/cpu.h"

#include "base/machine.h"
#include "cpu/steps.h"

#include <strings.h>

static const step_kind *const kinds[] = {
#define STEP_KIND(name) &cpu_##name,
#include "cpu/step_list.h"
#undef STEP_KIND
    NULL,
};

/* Best first. */
static const cpu_provider providers[] = {
#ifdef HAVE_ISA_AVX512
    {{"cpu", kinds, cpu_bind_copy},
     CPU_AVX512,
     "avx512",
     FEATURE_AVX512 | FEATURE_AVX2 | FEATURE_AVX512_VNNI,
     CPU_AVX512},
    {{"cpu", kinds, cpu_bind_copy}, CPU_AVX512, "avx512", FEATURE_AVX512 | FEATURE_AVX2, CPU_AVX2},
#endif
#ifdef HAVE_ISA_AVX2
    {{"cpu", kinds, cpu_bind_copy}, CPU_AVX2, "avx2", FEATURE_AVX2, CPU_AVX2},
#endif
#ifdef HAVE_ISA_NEON
    {{"cpu", kinds, cpu_bind_copy}, CPU_NEON, "neon", FEATURE_NEON | FEATURE_NEON_DOT, CPU_NEON},
    {{"cpu", kinds, cpu_bind_copy}, CPU_NEON, "neon", FEATURE_NEON, CPU_PORTABLE},
#endif
    {{"cpu", kinds, cpu_bind_copy}, CPU_PORTABLE, "portable", 0, CPU_PORTABLE},
};

sard_status cpu_provider_open(const provider **result, sard_error *error) {
    const char *cap = environment_text("SARD_ISA");
    unsigned features = machine_features();
#ifdef EMULATES_AVX512
    features |= FEATURE_AVX512 | FEATURE_AVX512_VNNI;
#endif
    bool is_allowed = !cap;
    for (size_t i = 0; i < COUNT_OF(providers); i++) {
        is_allowed = is_allowed || strcasecmp(cap, providers[i].isa_name) == 0;
        if (is_allowed && (providers[i].features & ~features) == 0) {
            *result = &providers[i].base;
            return SARD_OK;
        }
    }
    return fail(error, SARD_INVALID_ARGUMENT,
                "SARD_ISA is '%s', but must be portable, avx2 or avx512 on x86-64, and portable or "
                "neon on AArch64",
                cap);
}

const char *cpu_isa_name(const provider *cpu) {
    return ((const cpu_provider *)cpu)->isa_name;
}

bool cpu_has_own_integer_kernels(const provider *cpu) {
    return ((const cpu_provider *)cpu)->integer_isa == provider_isa(cpu);
}
