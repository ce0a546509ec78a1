/* Joins requests along their first axis, runs them at once, and parts the results. */
#ifndef SERVER_BATCH_H
#define SERVER_BATCH_H

#include "server/exchange.h"

/* Fails, with the reason, for a model whose requests cannot be joined. */
sard_status batch_check_model(const sard_model *model, sard_error *error);

/* The size of the first axis, which all of a request's inputs share; 0 if it cannot be joined. */
int64_t batch_rows(const exchange *job);

/* Whether two requests that have rows agree in all else. Nothing is ever padded. */
bool batch_can_join(const exchange *a, const exchange *b);

/* Gives each request of a list its outputs. On failure none has any: run them one by one then. */
sard_status batch_run(sard_context *context, exchange *first, sard_error *error);

#endif
