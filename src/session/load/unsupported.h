/* The nodes of a model that Sard cannot run. */
#ifndef SESSION_UNSUPPORTED_H
#define SESSION_UNSUPPORTED_H

#include "graph/graph.h"

#define UNSUPPORTED_REASON "Sard has no such operator"

/* Calls `report` for each node of the graph and its subgraphs that Sard cannot run. */
typedef void unsupported_function(void *user, const node *n);
void find_unsupported(const graph *g, unsupported_function *report, void *user);

/* Fails, naming the operators, if there are such nodes. */
sard_status check_supported(const module *unit, sard_error *error);

#endif
