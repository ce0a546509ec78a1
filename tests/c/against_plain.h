/* Holds the CPU provider against the plain kernels without Python, so under the sanitizers and on
 * other processors too. */
#ifndef TESTS_AGAINST_PLAIN_H
#define TESTS_AGAINST_PLAIN_H

#include "ops/core/builder.h"
#include "ops/core/registry.h"
#include "plan/program.h"

/* Builds a graph on the float32 input `x`, and returns its output. */
typedef value *graph_function(builder *b, value *x, const void *settings);

/* For an input like `x`, whose first size is -1 for a batch of any size. A NULL provider gives the
 * plain kernels. */
program *prepare_graph(graph_function *make, const void *settings, const tensor *x,
                       const provider *cpu);

/* Seeded numbers between -1 and 1. */
void fill_seeded(const tensor *t);
value *random_constant(builder *b, int rank, const int64_t *shape);

/* Transposes of an image. */
value *to_channels_first(builder *b, value *x);
value *to_channels_last(builder *b, value *x);

/* On each instruction set that the machine has: a task named `kernel` ran, and the result is the
 * plain one, with the same bits on one thread and on three. Where the kernel depends on the
 * instruction set, the names are joined by |. */
void assert_like_plain(graph_function *make, const void *settings, int rank, const int64_t *shape,
                       const char *kernel);

#endif
