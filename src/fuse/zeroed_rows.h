/* What attention does with a query that can see no key. Kernels read this file too. */
#ifndef FUSE_ZEROED_ROWS_H
#define FUSE_ZEROED_ROWS_H

/* The rows whose weights are zeros. Softmax's own rule makes each of them NaN. */
typedef enum zeroed_rows {
    ZEROES_NO_ROWS,
    ZEROES_HIDDEN_ROWS, /* every score is minus infinity */
    ZEROES_NAN_ROWS     /* the same, or a score is NaN or plus infinity */
} zeroed_rows;

#endif
