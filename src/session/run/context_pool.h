/* The contexts of one model, for any number of threads. sard.h has the contracts. */
#ifndef SESSION_CONTEXT_POOL_H
#define SESSION_CONTEXT_POOL_H

#include "session/run/context.h"

sard_status context_pool_create(sard_model *model, sard_pool **result, sard_error *error);
void context_pool_destroy(sard_pool *pool);

sard_status context_pool_set(sard_pool *pool, const char *name, const char *text,
                             sard_error *error);

sard_status context_pool_take(sard_pool *pool, sard_context **result, sard_error *error);
void context_pool_return(sard_pool *pool, sard_context *context);

sard_status context_pool_profile(sard_pool *pool, char **json, sard_error *error);

#endif
