/* What the steps for attention, RotaryEmbedding and TensorScatter share. */
#ifndef GPU_STEPS_ATTENTION_CACHE_H
#define GPU_STEPS_ATTENTION_CACHE_H

#include "fuse/attention.h"
#include "gpu/steps/steps.h"

/* Emits the launches that update the problem's cache, if it has one. `keys` is how many slots the
 * attention may read. Returns the token table if the lengths are data, and otherwise NULL. */
const tensor *gpu_bind_cache(binder *b, const step *s, const attention_problem *problem,
                             int64_t keys);

#endif
