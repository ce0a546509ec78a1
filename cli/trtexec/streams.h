/* Timing one model under several callers at once. */
#ifndef CLI_TRTEXEC_STREAMS_H
#define CLI_TRTEXEC_STREAMS_H

#include "bench/timing.h"

typedef struct stream_settings {
    size_t count, least_runs; /* the runs are each stream's */
    double warm_up_seconds, least_seconds;
    bool is_on_gpu, times_transfers;
} stream_settings;

/* In milliseconds from the start of timing. The inputs are copied to the GPU before the
 * computation, and the outputs back after it. Without copies, the run is its computation. */
typedef struct timed_run {
    double start, compute_start, compute_end, end;
    double compute; /* its length on the GPU's clock, or on the host's if there is none */
} timed_run;

/* As in TensorRT, it is the sum of the three parts. */
static inline double timed_run_latency(const timed_run *run) {
    return run->compute_start - run->start + run->compute + run->end - run->compute_end;
}

typedef struct stream_results {
    timed_run *runs; /* stream by stream */
    timings latencies, uploads, computations, downloads;
    size_t warm_up_runs;
    double seconds; /* from the start of timing to the end of the last run */
} stream_results;

/* The session is the first stream, and keeps its last outputs. The caller frees the results, after
 * a failure too. */
sard_status streams_measure(session *loaded, stream_settings settings, stream_results *results,
                            sard_error *error);
void stream_results_free(stream_results *results);

#endif
