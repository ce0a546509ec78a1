/* Random numbers that depend on a stream and a position alone, so threads share no state. */
#ifndef OPS_GENERATE_RANDOM_H
#define OPS_GENERATE_RANDOM_H

#include "ops/core/op.h"

/* The stream for the node's next draw. With a `seed` attribute, it depends on that, on the number
 * of the run, and on how often the node has drawn in this run. Nodes without one share the seed of
 * the run's origin in the order in which they draw, or else are not repeatable. */
sard_status random_next_stream(const op_call *call, uint64_t *stream);

/* Uniform in [0, 1). */
double random_unit(uint64_t stream, int64_t position);

#endif
