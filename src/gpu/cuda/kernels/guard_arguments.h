/* The numbers that the kernel `guard` takes. */
#ifndef GPU_CUDA_KERNELS_GUARD_ARGUMENTS_H
#define GPU_CUDA_KERNELS_GUARD_ARGUMENTS_H

#include "gpu/kernels/arguments.h"

#define FIRST_GUARDED 2

/* Pointer 0 is a fault_report, and 1 the plan's index_faults. The others are outputs. */
typedef struct guard_arguments {
    int fault_count, plan;
    int reports; /* this is the plan's last guard */
    long long output_bytes[MAX_POINTERS - FIRST_GUARDED];
} guard_arguments;

#endif
