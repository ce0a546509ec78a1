/* Completes what a model declares about its outputs with what shape inference has found. */
#ifndef SESSION_INFERRED_PORTS_H
#define SESSION_INFERRED_PORTS_H

#include "graph/graph.h"

/* Gives a port for each output of a resolved module, in its arena, as sard_model_inferred_output
 * describes them. */
sard_status infer_output_ports(module *unit, sard_port **result, sard_error *error);

#endif
