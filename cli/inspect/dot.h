/* The output of `sard inspect --dot`. */
#ifndef CLI_INSPECT_DOT_H
#define CLI_INSPECT_DOT_H

#include "sard.h"

#include <jansson.h>

/* Prints the graph in a report of sard_inspect in Graphviz's language. Weights are left out, and
 * unsupported nodes are red. */
sard_status dot_print(const json_t *report, sard_error *error);

#endif
