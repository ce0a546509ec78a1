/* What the two ways of binding attention share. Internal to src/fuse/. */
#ifndef FUSE_ATTENTION_OPERANDS_H
#define FUSE_ATTENTION_OPERANDS_H

#include "fuse/attention.h"

static inline int64_t size_from_end(const tensor *t, int place) {
    return t->rank >= place ? t->shape[t->rank - place] : 1;
}

static inline int64_t stride_from_end(const tensor *t, int place) {
    return size_from_end(t, place) == 1 ? 0 : t->strides[t->rank - place];
}

/* `t` broadcast over the batches of `whole`. It may be NULL. */
matrices matrices_over(const tensor *t, const tensor *whole);

static inline void matrices_flip(matrices *m) {
    int64_t row_stride = m->row_stride;
    m->row_stride = m->column_stride;
    m->column_stride = row_stride;
}

/* Writes the output so that a Transpose that follows leaves it dense. */
const tensor *write_attention_output(binder *b, const value *v, const tensor *values);

/* attention_bind for a step whose last node is an attention operator. */
bool bind_attention_operator(binder *b, const step *s, attention_problem *problem);

#endif
