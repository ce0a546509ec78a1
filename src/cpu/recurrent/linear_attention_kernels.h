#ifndef CPU_RECURRENT_LINEAR_ATTENTION_KERNELS_H
#define CPU_RECURRENT_LINEAR_ATTENTION_KERNELS_H

#include "cpu/kernels.h"

/* One token of one key-value head, whose state is a dense [rows, columns]. */
typedef struct linear_token {
    const float *before; /* the state, which may be `after` */
    float *after;
    int64_t rows, columns;
    const float *decays; /* the factor of row r is decays[r * decay_step] */
    int64_t decay_step;
    const float *key, *value;
    const float *rate; /* of the delta rule; NULL without it */
    /* The heads that read the state: a dense [readers, rows], and [readers, columns]. */
    const float *queries;
    float *y;
    int64_t readers;
    float scale;
} linear_token;

struct linear_attention_kernels {
    void (*advance)(const linear_token *token);
};

DECLARE_KERNELS(linear_attention);

#endif
