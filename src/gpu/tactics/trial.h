/* Runs a problem on made-up data, and compares a tactic's result with the tiled kernel's. */
#ifndef GPU_TACTICS_TRIAL_H
#define GPU_TACTICS_TRIAL_H

#include "gpu/tactics/choices.h"

#define MAX_PROBES 5

typedef struct trial {
    const gpu_device *gpu;
    const tuned_problem *problem;
    gpu_matmul work; /* with pointers */
    stream *queue;
    buffer *block;                /* on the device: the operands and the workspace */
    buffer *host, *samples;       /* for the bytes on their way, and for a tactic's floats */
    buffer *expected[MAX_PROBES]; /* the tiled kernel's floats; NULL until they are needed */
    cuda_graph *graph;            /* NULL, or what runs in place of any tactic */
    sard_error *error;
} trial;

/* Allocates the operands, and a workspace that suits every tactic. They are not filled. The caller
 * closes the trial, also after a failure. */
sard_status trial_open(trial *t, const tactic_table *choices, const tuned_problem *problem,
                       sard_error *error);
void trial_close(trial *t);

/* Fills the operands, and runs the tiled kernel on them. It also replaces each epilogue operation
 * that could hide an error, magnify it or give NaN. */
sard_status trial_start(trial *t);

/* Queues the work once. */
sard_status trial_run(trial *t, tactic_choice choice);

/* Sets `*differs` if it fails because the result is wrong. A library must also treat NaN and
 * infinity as the tiled kernel does, or else it gives SARD_UNSUPPORTED. */
sard_status trial_check(trial *t, tactic_choice choice, bool *differs);

/* Moves a recording to this trial's addresses, and compares its result with that of a direct call.
 * It takes the place of trial_start. SARD_UNSUPPORTED says that they differ. */
sard_status trial_check_recording(trial *t, tactic_choice choice, const gpu_recording *recording);

#endif
