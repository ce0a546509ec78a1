/* Which stretches of a slab are taken. Each call takes bounded time, however many gaps there are.
 */
#ifndef PLAN_BIND_SLAB_MAP_H
#define PLAN_BIND_SLAB_MAP_H

#include "base/error.h"

typedef struct stretch {
    size_t offset, size;
    struct stretch *below, *above;
    struct stretch *next_gap, **gap_link; /* NULL while it is taken */
} stretch;

/* Start from `(slab_map){unused}`, with one stretch there for each that will be taken. */
typedef struct slab_map {
    stretch *unused;
    stretch *highest; /* never a gap */
    size_t top;
    stretch *gaps[64];   /* by the highest bit of their size; none touches another */
    uint64_t kinds_seen; /* a bit for each of those lists that may have any */
} slab_map;

/* From the gap that fits best, or else from the top. `size` is not 0. */
stretch *slab_take(slab_map *map, size_t size);
void slab_give_back(slab_map *map, stretch *freed);

#endif
