/* What a device's kernels tell the host about bad data. CUDA C reads this file too. */
#ifndef BASE_DEVICE_FAULTS_H
#define BASE_DEVICE_FAULTS_H

#include <stdint.h>

/* A kernel on a device writes this when it meets an index that is out of range. */
typedef struct index_fault {
    int32_t is_set, size;
    int64_t index;
} index_fault;

/* A fault of a run that the host did not wait for. */
typedef struct fault_report {
    int32_t plan;  /* as in its fault_guard; 0 while there is no report */
    int32_t check; /* the number of the fault among that plan's */
    index_fault fault;
} fault_report;

#endif
