#include "host.h"

_Thread_local uint64_t blocks_run;

/* The compiler calls this from each block. */
void __sanitizer_cov_trace_pc(void) {
    blocks_run++;
}
