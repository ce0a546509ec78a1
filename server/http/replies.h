/* Replies in JSON. Each function answers the connection's current request. */
#ifndef SERVER_REPLIES_H
#define SERVER_REPLIES_H

#include "frontend/failure.h"
#include "server/http/connection.h"

#include <jansson.h>

/* Takes over the reference to `owned`. */
void reply_json(http_connection *client, int status, json_t *owned);

/* Answers with {"error": MESSAGE}. */
void reply_error(http_connection *client, int status, const char *format, ...) PRINTF_LIKE(3);

/* Answers with {} for STATUS_OK, and otherwise with the error. `client` is an http_connection. */
void reply_outcome(peer *client, int status, const char *message);

#endif
