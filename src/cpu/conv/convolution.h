/* What the convolution steps share. All except planar.c take and give channels-last activations,
 * and add the bias after the sum. */
#ifndef CPU_CONV_CONVOLUTION_H
#define CPU_CONV_CONVOLUTION_H

#include "cpu/conv/geometry.h"
#include "cpu/elementwise/epilogue_bind.h"

/* For a Conv, ConvTranspose or pooling node whose shapes are bound and whose input has rank 3 to 5.
 * `kernel` is as for window_measure. */
sard_status conv_geometry_measure(binder *b, const node *n, const dim *kernel,
                                  conv_geometry *result);

static inline bool pool_gives_indices(const node *n) {
    return n->output_count > 1 && n->outputs[1]->use_count > 0;
}

/* Binds a MaxPool or AveragePool, indices included, on row-major planes. Returns false, having done
 * nothing, when the kernels cannot take its type or its window. */
bool planar_bind_pool(binder *b, const step *s, const conv_geometry *g);

const tensor *write_channels_last(binder *b, const value *v);

/* Whether the node is a float32 Conv whose weights have a known rank from 3 to `most_rank`. */
bool is_fast_convolution(const node *n, int most_rank);

/* Whether the node is a float32 Conv over two axes, with constant weights that are not empty. */
bool is_constant_convolution(const node *n);

/* Whether it is also 1x1, with one group, no stride and no padding. */
bool is_pointwise_convolution(const node *n);

typedef struct convolution_parameters {
    int32_t weights; /* -1 when they are not constant */
    int32_t variant; /* each step kind gives it a meaning */
    epilogue chain;
} convolution_parameters;

/* Adds a step for a Conv, with its epilogue and no weights yet. */
sard_status convolution_claim(preparer *p, const step_kind *kind, node *n,
                              convolution_parameters **parameters);

/* Packs a node's weights as one matrix for each group, whose rows go by tap, then by channel. */
bool can_pack_filters(const node *n);
sard_status pack_filters(preparer *p, const node *n, int32_t *number);

/* epilogue_bind for a step from convolution_claim, with its bias and a channels-last result. */
const tensor *convolution_bind_epilogue(binder *b, const step *s, bound_epilogue *result,
                                        int *fused_nodes);

/* A result that exists channels-last only a band at a time needs an epilogue that varies only by
 * channel. The second function binds such an epilogue whole, and does not write the result. */
bool varies_only_by_channel(binder *b, const step *s);
bound_epilogue convolution_bind_band_epilogue(binder *b, const step *s);

/* The mean that is the first reader of a convolution's result, if it is free, or NULL. */
node *squeeze_of(const preparer *p, const value *image);

/* Whether that mean is over the image, and may be taken line by line. If so, squeeze_lines finishes
 * it from the sum of each line. cpu_squeeze binds the whole of it, with the same bits. */
bool can_squeeze(binder *b, const node *pool);
void squeeze_lines(binder *b, const provider *cpu, const node *pool, const tensor *line_sums);
extern const step_kind cpu_squeeze;

/* The operations that the direct algorithm would take, whichever algorithm runs. */
double convolution_flops(const tensor *y, const tensor *weights);

#endif
