/* The places of the inputs of LinearAttention and of CausalConvWithState, for their fast paths. */
#ifndef OPS_TRANSFORMER_LINEAR_ATTENTION_H
#define OPS_TRANSFORMER_LINEAR_ATTENTION_H

enum {
    LINEAR_QUERY,
    LINEAR_KEY,
    LINEAR_VALUE,
    LINEAR_PAST_STATE,
    LINEAR_DECAY,
    LINEAR_BETA
};

enum {
    CAUSAL_SIGNAL,
    CAUSAL_WEIGHTS,
    CAUSAL_BIAS,
    CAUSAL_PAST_STATE
};

#endif
