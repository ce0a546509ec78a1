/* Tracks which ranges of a slab are taken. Each call takes bounded time, however many are free. */
#ifndef PLAN_BIND_SLAB_MAP_H
#define PLAN_BIND_SLAB_MAP_H

#include "base/error.h"

typedef struct slab_range {
    size_t offset, size;
    struct slab_range *below, *above;
    struct slab_range *next_gap, **gap_link; /* NULL while it is taken */
} slab_range;

/* Start with only `unused` set, to an array that has one range for each call of slab_take. */
typedef struct slab_map {
    slab_range *unused;
    slab_range *highest; /* never a gap */
    size_t top;
    slab_range *gaps[64];  /* by the highest bit of their size; none touches another */
    uint64_t classes_seen; /* a bit for each of those lists that may have any */
} slab_map;

/* Takes the gap that fits best, or else extends the top. `size` is not 0. */
slab_range *slab_take(slab_map *map, size_t size);
void slab_give_back(slab_map *map, slab_range *freed);

#endif
