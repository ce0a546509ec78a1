/* A graph as the data that web/model.js reads. */
#ifndef CLI_INSPECT_PAGE_GRAPH_JSON_H
#define CLI_INSPECT_PAGE_GRAPH_JSON_H

#include "sard.h"

#include <jansson.h>

/* Gives the following, or NULL if memory runs out. Values and steps are referred to by index, and
 * no text of the model is a key. Long texts and lists are cut short.
 *   "values": [{"name", "type", "shape", "bytes": of a constant, "items": of a small one}],
 *   "inputs": [index], "outputs": [{"name", "value"}],
 *   "nodes": [{"name", "domain", "op", "origin", "problem", "step", "inputs", "outputs",
 *              "attributes": [{"name", "type", "shape", "items", "graph"}]}],
 *   "steps": [{"kernel", "provider", "fallback", "type", "weights",
 *              "times": [{"kernel", "provider", "calls", "seconds", "flops"}]}]
 * A shape lists sizes, names of axes and nulls. Items are texts, so that integers stay exact.
 * Times are those of one run, and `runs` is the main graph's `run_count`. */
json_t *graph_json(const sard_graph *graph, size_t runs);

#endif
