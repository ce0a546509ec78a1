/* What ONNX Runtime's Attention, QAttention and MultiHeadAttention share. Each prepares its inputs
 * with other nodes, and leaves the attention and its cache to one node of attention.h. */
#ifndef OPS_TRANSFORMER_MULTI_HEAD_H
#define OPS_TRANSFORMER_MULTI_HEAD_H

#include "ops/transformer/attention.h"
#include "ops/transformer/compose_heads.h"

typedef struct multi_head_parameters {
    attention_parameters shared;
    int64_t do_rotary, rotary_embedding_dim, past_present_share_buffer;
    int_list qkv_hidden_sizes;
    float mask_filter_value;
} multi_head_parameters;

extern const attribute_rule multi_head_attributes[];
sard_status multi_head_setup(const node *n, void *parameters, arena *memory, sard_error *error);

#define MULTI_HEAD_FIELDS                                                                          \
    .domain = DOMAIN_MICROSOFT, .attributes = multi_head_attributes, .setup = multi_head_setup

typedef struct attention_inputs {
    value *query, *key, *value;   /* all of rank 4, or all of rank 3 */
    value *past_key, *past_value; /* these and the next two may be NULL */
    value *padding, *bias;
    value *keys; /* a size: how many keys there are, with the past ones */
} attention_inputs;

/* The padding and the bias as one term to add to the scores, or NULL. Padding by itself gives a row
 * for each sample. */
value *additive_mask(builder *b, const node *n, const attention_inputs *in);

/* Builds ONNX's Attention, and gives `count` of its outputs. The first has its heads merged. */
void attend_standard(builder *b, const node *n, const attention_inputs *in, value **outputs,
                     int count);

/* Does the same with GroupQueryAttention, for a cache of which only the first `in->keys` slots
 * count. The query, the key and the value have rank 3. */
void attend_in_buffer(builder *b, const node *n, const attention_inputs *in, value **outputs,
                      int count);

/* Reads past_sequence_length as a size. */
value *past_length(builder *b, value *given);

#endif
