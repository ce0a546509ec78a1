/* Joins requests along their first axis, runs them at once, and splits the outputs again. */
#ifndef SERVER_CORE_BATCH_H
#define SERVER_CORE_BATCH_H

#include "server/core/exchange.h"

/* Fails, with the reason, for a model whose requests cannot be joined. */
sard_status batch_check_model(const sard_model *model, sard_error *error);

/* The size of the first axis, which all of a request's inputs share; 0 if it cannot be joined. */
int64_t batch_rows(const exchange *job);

/* Whether two requests that have rows have the same inputs, with equal sizes after the first axis.
 * Nothing is ever padded. */
bool batch_can_join(const exchange *a, const exchange *b);

/* Gives each request of a list its outputs. After a failure no request has any, and the caller can
 * run them one by one. */
sard_status batch_run(sard_context *context, exchange *first, sard_error *error);

#endif
