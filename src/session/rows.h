/* Proves that a model's rows are independent, so that runs may be joined along the first axis. */
#ifndef SESSION_ROWS_H
#define SESSION_ROWS_H

#include "graph/graph.h"

typedef struct row_verdict {
    sard_rows rows;
    sard_error reason; /* empty when they are independent */
} row_verdict;

/* Takes a resolved module that nothing has rewritten yet, and does not change it. It fails only
 * when memory runs out or a constant cannot be read. */
sard_status rows_prove(const module *unit, row_verdict *verdict, sard_error *error);

#endif
