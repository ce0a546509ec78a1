/* The CPU provider. */
#ifndef CPU_CPU_H
#define CPU_CPU_H

#include "cpu/dispatch.h"

/* Gives the static provider for the best instruction set that the machine and SARD_ISA allow. */
sard_status cpu_provider_open(const provider **result, sard_error *error);

const char *cpu_isa_name(const provider *cpu);

/* Whether matmuls with bfloat16 weights round their inputs to that type in this model. */
bool cpu_rounds_to_bfloat16(const provider *cpu, const module *unit);

#endif
