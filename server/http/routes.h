/* The routes of HTTP, and the bodies of those that run a model. */
#ifndef SERVER_HTTP_ROUTES_H
#define SERVER_HTTP_ROUTES_H

#include "server/core/exchange.h"
#include "server/http/connection.h"

/* Is called when a request's headers have arrived, and again after connection_read_body. */
void route_request(http_connection *client);

/* The Open Inference Protocol's JSON, with Triton's binary tensors and its raw binary request. */
sard_status http_read_infer(exchange *job);
sard_status http_write_infer(exchange *job);

/* GPUX's /predict, which maps names to nested lists. */
sard_status http_read_predict(exchange *job);
sard_status http_write_predict(exchange *job);

#endif
