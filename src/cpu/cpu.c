#include "cpu/cpu.h"

#include "base/os/machine.h"
#include "base/text.h"
#include "cpu/steps.h"

#include <string.h>

static const step_kind *const kinds[] = {
#define STEP_KIND(name) &cpu_##name,
#include "cpu/step_list.h"
#undef STEP_KIND
    NULL,
};

#define BASE                                                                                       \
    { .name = "cpu", .kinds = kinds, .bind_copy = cpu_bind_copy }

/* What SARD_ISA may name, best first. */
static cpu_provider providers[] = {
#if defined(HAVE_VECTORS) && defined(__x86_64__)
    {.base = BASE,
     .isa_name = "avx512",
     .needs = FEATURE_AVX2 | FEATURE_AVX512,
     .allows = FEATURE_AVX512_VNNI | FEATURE_AVX512_BF16},
    {.base = BASE, .isa_name = "avx_vnni", .needs = FEATURE_AVX2 | FEATURE_AVX_VNNI},
    {.base = BASE, .isa_name = "avx2", .needs = FEATURE_AVX2},
#elif defined(HAVE_VECTORS) && defined(__aarch64__)
    {.base = BASE,
     .isa_name = "neon",
     .needs = FEATURE_NEON,
     .allows = FEATURE_NEON_DOT | FEATURE_NEON_I8MM | FEATURE_NEON_BF16},
#endif
    {.base = BASE, .isa_name = "portable"},
};

sard_status cpu_provider_open(const provider **result, sard_error *error) {
    const char *cap = environment_text("SARD_ISA");
    unsigned features = machine_features();
#ifdef EMULATES_AVX512
    features |= FEATURE_AVX512 | FEATURE_AVX512_VNNI | FEATURE_AVX512_BF16 | FEATURE_AVX_VNNI;
#endif
    bool is_allowed = !cap;
    for (cpu_provider *cpu = providers; cpu < providers + COUNT_OF(providers); cpu++) {
        is_allowed = is_allowed || word_matches(cpu->isa_name, cap, strlen(cap));
        if (is_allowed && (cpu->needs & ~features) == 0) {
            cpu->features = features & (cpu->needs | cpu->allows);
            *result = &cpu->base;
            return SARD_OK;
        }
    }
    return fail(error, SARD_INVALID_ARGUMENT,
                "SARD_ISA is '%s', but must be portable, avx2, avx_vnni or avx512 on x86-64, and "
                "portable or neon on AArch64",
                cap);
}

const char *cpu_isa_name(const provider *cpu) {
    return ((const cpu_provider *)cpu)->isa_name;
}
