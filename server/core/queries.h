/* The calls that run no model. Each is written once, for both protocols: its answer is a value in
 * the shape of the protocol's JSON, which gRPC then encodes by the message's table. */
#ifndef SERVER_CORE_QUERIES_H
#define SERVER_CORE_QUERIES_H

#include "server/core/core.h"

/* Their requests are read on the event loop, so they must be small. */
enum {
    MAX_QUERY_BYTES = 64 << 10
};
extern const char query_too_large[];

typedef struct query {
    server *self;
    const char *name, *version; /* of a model; NULL if not given */
    bool lists_only_ready;      /* for the index */
    bool has_parameters;        /* for loading */
    served_model *served;       /* set by query_find_model */
    sard_error error;
} query;

/* Finds the model that a query or an inference names, and returns a request_status. The name is
 * only compared with those of the models, and is never used as a path. */
int query_find_model(query *q);

/* Returns NULL when memory runs out. */
typedef json_t *query_function(const query *q);

query_function query_server_live, query_server_ready, query_server_metadata, query_repository_index;

/* These need a model that has been found. */
query_function query_model_ready, query_model_metadata, query_model_config;

/* Covers every model and version that is ready, or those that the query names. */
query_function query_statistics;

/* Loads or unloads the model that the query names, and answers the client when that is done. */
void query_control(const query *q, change_kind kind, peer *client, outcome_function *done);

#endif
