/* The weights of a model, and the width that each is to get. The list is made from one module, and
 * can be applied to it or to any twin: a module that was made in exactly the same way. */
#ifndef QUANTIZE_LAYERS_H
#define QUANTIZE_LAYERS_H

#include "quantize/blocks.h"
#include "quantize/quantize.h"

typedef enum width {
    WIDTH_LOWEST,      /* the precision that was asked for; for int8, with calibrated ranges */
    WIDTH_INT8,        /* a matmul rounds its input in blocks, and other layers do not round it */
    WIDTH_WEIGHT_ONLY, /* a matmul of 8 bits that does not round its input */
    WIDTH_FLOAT32
} width;

/* Weights in the form that DequantizeLinear or Cast reads. */
typedef struct plain_matrix {
    bool is_tried;
    tensor codes, scales;
    converted_weights form; /* without its values */
} plain_matrix;

/* One set of weights, however many nodes read it. */
typedef struct layer {
    value *weights; /* in the module that was listed */
    weight_axes axes;
    int64_t count;
    bool is_matmul, is_table; /* whether such a node can read it in blocks */
    bool is_convolution;
    struct layer *leader; /* itself, or the matmul whose width and blocks a tied table takes */
    width width;
    bool is_left_out;        /* of a trial, in which it stays float32 */
    double error;            /* its estimated share of the outputs' error */
    const float *importance; /* as for blocks_round */
    /* Each rounding is done once. The first of each pair is for WIDTH_LOWEST. */
    block_matrix blocks[2];
    plain_matrix plain[2];
} layer;

/* Start with the first four members set, and call layers_destroy. */
typedef struct layer_list {
    arena memory;
    precision wanted;
    const calibration *seen;
    thread_pool *pool;
    layer *layers;
    layer **by_site; /* for each input of a node that is weights, in the order of the nodes */
    int count, site_count;
} layer_list;

/* Lists the layers at their narrowest. `may_fix_ranges` lets int8 use the calibrated ranges. */
sard_status layers_find(layer_list *list, module *unit, bool may_fix_ranges, sard_error *error);

/* Gives the width after the layer's own, which must not be the last. */
width layer_next_width(const layer *own);

/* Converts the module, and sets `*count` to the number of nodes whose weights changed. */
sard_status layers_apply(layer_list *list, module *unit, int *count, sard_error *error);

void layers_destroy(layer_list *list);

#endif
