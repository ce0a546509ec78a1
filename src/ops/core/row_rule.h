/* What an operator does to the axis that holds a batch's rows. src/session/rows.c follows that axis
 * through a graph with these rules, to prove that no row's result depends on another row. */
#ifndef OPS_CORE_ROW_RULE_H
#define OPS_CORE_ROW_RULE_H

typedef enum row_rule {
    /* Nothing is promised, so rows that reach the operator are not batched. This is always safe. */
    ROWS_UNKNOWN,
    /* The operator scales all rows by one number that it computes from all of them. */
    ROWS_SHARE_SCALE,

    /* In the shared rules, only input 0 may hold rows unless the rule says otherwise. */
    ROWS_EACH_ELEMENT,      /* it maps each element by itself, and any new axes come last */
    ROWS_BROADCAST,         /* it is elementwise, and any of its broadcast inputs may hold rows */
    ROWS_SAMPLES,           /* the first of two or more axes counts samples, in every output too */
    ROWS_SAMPLES_OF_EACH,   /* the first axis of every input counts the same samples */
    ROWS_ALONG_AXIS,        /* it works along the attribute `axis`, which it may drop */
    ROWS_ALONG_LISTED_AXES, /* it works along the axes that input 1 lists, which it may drop */
    ROWS_FROM_AXIS,         /* it works on the axes from `axis` on, and other inputs broadcast */
    ROWS_MATRICES,          /* it works on the last two axes */

    /* Each of these rules is for the operator that it names, and those that share its form. */
    ROWS_ATTENTION,
    ROWS_BATCH_NORMALIZATION,
    ROWS_CONCAT,
    ROWS_CONSTANT_OF_SHAPE,
    ROWS_EXPAND,
    ROWS_FEATURE_EXTRACTOR,
    ROWS_FLATTEN,
    ROWS_GATHER,
    ROWS_GATHER_BLOCKS,
    ROWS_GATHER_ELEMENTS,
    ROWS_GATHER_ND,
    ROWS_GEMM,
    ROWS_MAT_MUL,
    ROWS_MAX_POOL,
    ROWS_ONE_HOT,
    ROWS_PAD,
    ROWS_QLINEAR_MAT_MUL,
    ROWS_QUANTIZE,
    ROWS_RANGE,
    ROWS_RECURRENT,
    ROWS_RESHAPE,
    ROWS_RESIZE,
    ROWS_ROTARY_EMBEDDING,
    ROWS_SHAPE,
    ROWS_SIZE,
    ROWS_SLICE,
    ROWS_SQUEEZE,
    ROWS_TILE,
    ROWS_TRANSPOSE,
    ROWS_UNSQUEEZE
} row_rule;

#endif
