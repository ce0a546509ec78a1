/* The functions with which a step kind's `bind` keeps a key-value cache, so that a token neither
 * copies the cache nor needs a plan of its own. They follow the conventions of bind.h. */
#ifndef PLAN_BIND_CACHE_H
#define PLAN_BIND_CACHE_H

#include "plan/bind/bind.h"

/* If the caller has bound `present` to the memory of `past`, and that is the step's kind of memory,
 * this gives it as the present's. The step then writes only what is new. Otherwise it gives NULL,
 * and the step writes the present as it does any output. */
const tensor *binder_write_in_place(binder *b, const value *present, const value *past);

/* Gives the memory of `present`, which holds `past`: in place if that is possible, or as a copy. */
const tensor *binder_write_over(binder *b, const value *present, const value *past);

/* Writes `present`, which starts with `past` along `axis`. The step fills the rest. Where the cache
 * can grow in place, the present is strided, and continues the past's own memory.
 *
 * A step that may write over a part of the past gives `last_keys`, the dense int32 slot that each
 * sample fills last. The past is then copied unless each is the last of the present. */
const tensor *binder_extend(binder *b, const value *present, const value *past, int axis,
                            const tensor *last_keys);

/* Follows binder_extend for the keys and then the values, along axis 2. It declares that the step
 * reads the lengths of the pasts and the presents from their tensors' shapes in each run, so the
 * plan may serve longer pasts too. `total` is NULL, or an int32 host input that equals the length
 * of the presents. Returns the greatest length that the presents may then have, or 0 if they cannot
 * grow in this way. */
int64_t binder_accept_longer_pasts(binder *b, const value *total);

/* Declares that the step's shapes and tasks are the same for any value from `least` to `most` of
 * this int32 host input. If all its readers do so, the plan serves any value that suits them all,
 * and the tensor from binder_peek holds that of the present run. */
void binder_accept_range(binder *b, const value *number, int64_t least, int64_t most);

/* Gives such an input on the device, to which each run uploads it. */
const tensor *binder_read_in_each_run(binder *b, const value *number);

/* Lets the plan's later steps find scratch memory that this step fills, such as a table that every
 * layer needs. The key is copied, and its bytes are compared. */
void binder_share(binder *b, const void *key, size_t key_size, const tensor *scratch);

/* Gives what an earlier step has shared under this key, or NULL. */
const tensor *binder_find_shared(binder *b, const void *key, size_t key_size);

#endif
