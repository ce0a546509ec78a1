/* Runs a program. An executor is one caller's state: its slab, frames and cache of bound plans. */
#ifndef PLAN_RUN_EXECUTOR_H
#define PLAN_RUN_EXECUTOR_H

#include "plan/program.h"
#include "plan/run/profile.h"

typedef struct executor executor;
struct user_stream;

/* The program, the thread pool and the profile must outlive the executor. Its plans are made for
 * the pool's present number of threads, so create a new executor when that changes. */
sard_status executor_create(const program *prepared, thread_pool *pool, profile *log,
                            executor **result, sard_error *error);
void executor_destroy(executor *self);

/* Makes a GPU program queue its work on the user's own stream. Call it before the first run. */
sard_status executor_use_stream(executor *self, void *borrowed, sard_error *error);

/* Says where a GPU program queues its next run: on the user's stream, or for NULL as it does at
 * first. See device/offload.h. */
sard_status executor_choose_stream(executor *self, const struct user_stream *chosen,
                                   sard_error *error);

/* Waits for the queued runs of `earlier`, which may be NULL, unless the stream that was chosen for
 * `self` is being captured. */
sard_status executor_follow(const executor *self, executor *earlier, sard_error *error);

/* Does what sard_context_wait does. Accepts NULL. */
sard_status executor_wait(executor *self, sard_error *error);

/* The executor's stream, which between runs is idle or has only deferred work. NULL before the
 * first run, and on the CPU. */
stream *executor_stream(const executor *self);

/* Makes a device that has a clock time the next run, if `is_on`. */
void executor_time_device(executor *self, bool is_on);

/* That time, from each stage's first launch to its last, or -1 if it was not taken. */
double executor_device_milliseconds(const executor *self);

/* Lets an output that extends an input be a view of a buffer with spare room. See bind/join.c. */
void executor_grow_caches(executor *self, bool grows);

/* Promises that the main graph's rows are independent, so that the CPU may run a large batch in
 * slices. See bind/slices.h. Call it before the first run. */
void executor_allow_slices(executor *self);

/* Later runs compute only the outputs whose entry is not 0, and leave the others alone. NULL means
 * all, as at first. */
sard_status executor_select_outputs(executor *self, const unsigned char *wanted, sard_error *error);

/* Says what the random operators draw in the next run. */
void executor_set_random(executor *self, random_origin origin);

/* `inputs` are the main graph's, and must match its facts, but any tensor of one element may stand
 * for a scalar. On success each of `outputs` is a value that the caller releases. It may share
 * memory with an input, a constant or another output, and its strings last until the next run.
 *
 * `output_buffers` is NULL, or has for each output NULL or a dense tensor that overlaps no input or
 * other buffer. If its type and shape are right, the output may be computed straight into it. As an
 * exception, a buffer may be the very tensor of the input that program_overwritable_input names.
 *
 * Inputs and output buffers are on the host or on the program's device. A computed output is on the
 * device if its buffer is, even a buffer without shape or memory. An output that is an input or a
 * constant stays where that lies. */
sard_status executor_run(executor *self, const tensor *const *inputs, tensor *const *output_buffers,
                         tensor *outputs, sard_error *error);

#endif
