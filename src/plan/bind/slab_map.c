#include "plan/bind/slab_map.h"

#include "base/checked.h"

/* At most this many gaps of one size class are compared. Real models have only a few. */
#define MOST_CANDIDATES 32

static int class_of(size_t size) {
    return 63 - __builtin_clzll(size);
}

static void add_gap(slab_map *map, slab_range *gap) {
    int size_class = class_of(gap->size);
    map->classes_seen |= (uint64_t)1 << size_class;
    gap->gap_link = &map->gaps[size_class];
    if ((gap->next_gap = map->gaps[size_class]))
        gap->next_gap->gap_link = &gap->next_gap;
    map->gaps[size_class] = gap;
}

static void remove_gap(slab_range *gap) {
    if ((*gap->gap_link = gap->next_gap))
        gap->next_gap->gap_link = gap->gap_link;
    gap->gap_link = NULL;
}

static bool fits_better(const slab_range *gap, const slab_range *best) {
    return !best || gap->size < best->size ||
           (gap->size == best->size && gap->offset < best->offset);
}

static slab_range *find_gap(const slab_map *map, size_t size) {
    slab_range *best = NULL;
    uint64_t classes = map->classes_seen >> class_of(size) << class_of(size);
    for (; classes && !best; classes &= classes - 1) {
        slab_range *gap = map->gaps[__builtin_ctzll(classes)];
        for (int tried = 0; gap && tried < MOST_CANDIDATES; tried++, gap = gap->next_gap)
            if (gap->size >= size && fits_better(gap, best))
                best = gap;
    }
    return best;
}

static void join(slab_range *lower, slab_range *upper) {
    if (lower)
        lower->above = upper;
    if (upper)
        upper->below = lower;
}

slab_range *slab_take(slab_map *map, size_t size) {
    slab_range *gap = find_gap(map, size);
    if (gap)
        remove_gap(gap);
    if (gap && gap->size == size)
        return gap;
    slab_range *taken = map->unused++;
    *taken = (slab_range){.offset = gap ? gap->offset : map->top, .size = size};
    join(gap ? gap->below : map->highest, taken);
    join(taken, gap);
    if (gap) {
        gap->offset += size;
        gap->size -= size;
        add_gap(map, gap);
    } else {
        map->highest = taken;
        map->top = size_add(map->top, size);
    }
    return taken;
}

void slab_give_back(slab_map *map, slab_range *freed) {
    slab_range *lower = freed->below, *upper = freed->above;
    if (lower && lower->gap_link) {
        remove_gap(lower);
        freed->offset = lower->offset;
        freed->size = size_add(freed->size, lower->size);
        join(lower->below, freed);
    }
    if (!upper) {
        map->highest = freed->below;
        map->top = freed->offset;
        join(map->highest, NULL);
        return;
    }
    if (upper->gap_link) {
        remove_gap(upper);
        freed->size = size_add(freed->size, upper->size);
        join(freed, upper->above);
    }
    add_gap(map, freed);
}
