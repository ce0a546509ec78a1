/* com.microsoft's MoE and QMoE, as their fast paths see them.
 *
 * A router chooses k experts for each token, and the result is the weighted sum of theirs. An
 * expert computes fc2(activation(fc1(x))). A gated expert multiplies that activation by a second
 * projection of x, called "up", which is fc3 or one half of fc1. */
#ifndef OPS_TRANSFORMER_MOE_H
#define OPS_TRANSFORMER_MOE_H

#include "ops/quantized/mat_mul_nbits.h"
#include "ops/quantized/quantized_matrix.h"

enum {
    MOE_INPUT,
    MOE_LOGITS
};

enum {
    MOE_FC1,
    MOE_FC2,
    MOE_FC3,
    MOE_LAYERS
};

/* The places of an operator's other inputs. One that it lacks is placed past the last. */
typedef struct moe_places {
    int weights[MOE_LAYERS], biases[MOE_LAYERS], scales[MOE_LAYERS], zero_points[MOE_LAYERS];
    int router_weights;
} moe_places;

static inline const moe_places *moe_places_of(const node *n) {
    return n->op->detail;
}

typedef enum moe_activation {
    MOE_RELU,
    MOE_GELU, /* with tanh */
    MOE_SILU,
    MOE_IDENTITY,
    MOE_RELU2,
    MOE_SWIGLU,
    MOE_GEGLU
} moe_activation;

/* Where the "up" projection is. */
typedef enum moe_gating {
    MOE_UNGATED,
    MOE_UP_INTERLEAVED, /* fc1's odd columns */
    MOE_UP_AFTER_GATE,  /* the second half of fc1's columns */
    MOE_UP_IN_FC3
} moe_gating;

typedef struct moe_parameters {
    int64_t k, normalize_routing_weights, use_sparse_mixer;
    int activation_type; /* a moe_activation */
    int64_t swiglu_fusion, swiglu_limit_after_activation;
    float activation_alpha, activation_beta, swiglu_limit;
    int64_t expert_weight_bits, bits[MOE_LAYERS]; /* all 0 for MoE */
    int64_t block_size, accuracy_level, weights_prepacked;
    sard_string quant_type;
    moe_gating gating;
} moe_parameters;

/* Describes one layer of all the experts. `fc2` is that layer's weights, and it and `hidden_size`
 * are such as the shape rule accepts. For weights that are floats, `bits` is 0. The number of
 * blocks in a column is `channel_stride`. */
quantized_matrix moe_layer(const node *n, int layer, const tensor *fc2, int64_t hidden_size);

typedef struct moe_choice {
    int32_t expert;
    float weight;
} moe_choice;

/* Chooses the k experts of one token, best first. `router_weights` may be NULL. */
void moe_route(const moe_parameters *given, const float *logits, const float *router_weights,
               int64_t experts, moe_choice *choices);

sard_status moe_compute(const op_call *call);

#endif
