/* Rewrites that hold on any device. */
#ifndef OPTIMIZE_OPTIMIZE_H
#define OPTIMIZE_OPTIMIZE_H

#include "graph/graph.h"

typedef enum optimize_level {
    OPTIMIZE_NONE,  /* the graph as the file gives it, on plain kernels */
    OPTIMIZE_BASIC, /* constants folded and needless nodes removed; fast kernels, one node each */
    OPTIMIZE_ALL
} optimize_level;

/* Takes a resolved module, subgraphs included, and leaves it resolved and without dead nodes. */
sard_status optimize_module(module *unit, optimize_level level, sard_error *error);

/* Comes before optimize_module for a model that is to run. Quantised layers become integer matmuls
 * and convolutions. Float16 and bfloat16 nodes compute in float32, though on a GPU only in a model
 * that has such layers. On a GPU, 16-bit weights stay in 16 bits. */
sard_status lower_for_provider(module *unit, optimize_level level, bool is_gpu, sard_error *error);

/* Comes after optimize_module when there is a device. Then sibling matmuls are one, and a model
 * with 16-bit weights computes in mixed precision. */
sard_status lower_for_device(module *unit, optimize_level level, sard_error *error);

#endif
