/* What a fast path needs of CDist. */
#ifndef OPS_LINEAR_CDIST_H
#define OPS_LINEAR_CDIST_H

/* The choices of `metric`. */
enum {
    CDIST_SQUARED_EUCLIDEAN,
    CDIST_EUCLIDEAN
};

#endif
