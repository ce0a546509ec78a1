/* Ends a run whose checks the host does not wait for. base/device.h describes what it does. */
#include "base/device/faults.h"
#include "gpu/cuda/kernels/guard_arguments.h"

typedef struct gpu_pointers {
    char *to[MAX_POINTERS];
} gpu_pointers;

/* The earliest fault is reported, since the others may be only its consequences. */
static __device__ void report_and_clear(volatile fault_report *report, index_fault *faults,
                                        int count, int plan) {
    for (int i = 0; i < count; i++) {
        if (faults[i].is_set && !report->plan) {
            report->check = i;
            report->fault.size = faults[i].size;
            report->fault.index = faults[i].index;
            __threadfence_system();
            report->plan = plan;
        }
        faults[i].is_set = 0;
    }
}

/* It is one thread block, because in nearly every run it has only the faults to read. */
extern "C" __global__ void __launch_bounds__(GROUP_SIZE, 1)
    sard_guard(const gpu_pointers pointers, const __grid_constant__ guard_arguments p) {
    __shared__ int has_fault;
    index_fault *faults = (index_fault *)pointers.to[1];
    int thread = (int)threadIdx.x;
    if (thread == 0)
        has_fault = 0;
    __syncthreads();
    for (int i = thread; i < p.fault_count; i += GROUP_SIZE)
        if (faults[i].is_set)
            atomicExch(&has_fault, 1);
    __syncthreads();
    if (!has_fault)
        return;
#pragma unroll
    for (int k = 0; k < MAX_POINTERS - FIRST_GUARDED; k++) {
        /* With every bit set, a float of any width is NaN. */
        unsigned short *halves = (unsigned short *)pointers.to[FIRST_GUARDED + k];
        for (long long i = thread; i < p.output_bytes[k] / 2; i += GROUP_SIZE)
            halves[i] = 0xffff;
    }
    if (thread == 0 && p.reports)
        report_and_clear((fault_report *)pointers.to[0], faults, p.fault_count, p.plan);
}
