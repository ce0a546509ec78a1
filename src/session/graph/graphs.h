/* A model's graph as values. sard.h has the contracts of these functions. */
#ifndef SESSION_GRAPH_GRAPHS_H
#define SESSION_GRAPH_GRAPHS_H

#include "session/load/source.h"

sard_status source_graph(opened_source *opened, const sard_options *sizes, sard_graph **result,
                         sard_error *error);
sard_status context_graph(const sard_context *context, const sard_options *sizes,
                          sard_graph **result, sard_error *error);

#endif
