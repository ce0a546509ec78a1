/* Carries out the cache_update of an attention problem whose lengths have been checked. */
#ifndef CPU_ATTENTION_CACHE_UPDATE_H
#define CPU_ATTENTION_CACHE_UPDATE_H

#include "cpu/attention/blocks.h"

/* The bytes that each worker needs in the task's `scratch`. */
size_t cache_update_space(const attention_problem *p);

/* Does all that comes before the attention. */
void update_cache(const attention_task *task, thread_pool *pool);

/* Writes the presents that are `retained`, after the attention. */
void retain_cache(const attention_task *task, thread_pool *pool);

#endif
