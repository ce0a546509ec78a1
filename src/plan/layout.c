/* Places storages in the slab, so that those that are alive together do not overlap. */
#include "base/guard.h"
#include "plan/plan.h"

#include <string.h>

typedef struct gap {
    size_t offset, size;
} gap;

typedef struct slab_map {
    gap *gaps; /* by offset, never touching each other or `top` */
    size_t gap_count;
    size_t top;
} slab_map;

typedef struct ending {
    const storage *memory;
    struct ending *next;
} ending;

static size_t padded_size(const storage *memory) {
    return size_add(memory->size, MEMORY_ALIGNMENT + GUARD_BYTES) / MEMORY_ALIGNMENT *
           MEMORY_ALIGNMENT;
}

static void remove_gap(slab_map *map, gap *unused) {
    map->gap_count--;
    memmove(unused, unused + 1, (size_t)(map->gaps + map->gap_count - unused) * sizeof *unused);
}

static size_t take(slab_map *map, size_t size) {
    gap *best = NULL;
    for (gap *candidate = map->gaps; candidate < map->gaps + map->gap_count; candidate++)
        if (candidate->size >= size && (!best || candidate->size < best->size))
            best = candidate;
    size_t offset = best ? best->offset : map->top;
    if (!best)
        map->top = size_add(map->top, size);
    else if (best->size == size)
        remove_gap(map, best);
    else
        *best = (gap){offset + size, best->size - size};
    return offset;
}

static void give_back(slab_map *map, gap freed) {
    gap *place = map->gaps + map->gap_count;
    while (place > map->gaps && place[-1].offset > freed.offset)
        place--;
    if (place < map->gaps + map->gap_count && freed.offset + freed.size == place->offset) {
        freed.size += place->size;
        remove_gap(map, place);
    }
    if (place > map->gaps && place[-1].offset + place[-1].size == freed.offset) {
        place--;
        freed = (gap){place->offset, place->size + freed.size};
        remove_gap(map, place);
    }
    if (freed.offset + freed.size == map->top) {
        map->top = freed.offset;
        return;
    }
    memmove(place + 1, place, (size_t)(map->gaps + map->gap_count++ - place) * sizeof *place);
    *place = freed;
}

sard_status plan_lay_out(plan *bound, const device *where, int steps, arena *temporary,
                         sard_error *error) {
    size_t count = 0;
    for (const storage *memory = bound->storages; memory; memory = memory->next)
        count++;
    slab_map map = {.gaps = arena_array(temporary, count, sizeof(gap))};
    ending *endings = arena_array(temporary, count, sizeof *endings);
    ending **ending_at = arena_array(temporary, (size_t)steps, sizeof(ending *));
    if (!map.gaps || !endings || !ending_at)
        return fail_memory(error);

    size_t *size = where ? &bound->device_slab_size : &bound->slab_size;
    int time = 0;
    for (storage *memory = bound->storages; memory; memory = memory->next) {
        if (memory->place != PLACE_SLAB || memory->device != where)
            continue;
        /* Guards last for a whole plan, so with them no place is used twice. */
        for (; GUARD_BYTES == 0 && time < memory->first_use; time++)
            for (const ending *dead = ending_at[time]; dead; dead = dead->next)
                give_back(&map, (gap){dead->memory->offset, padded_size(dead->memory)});
        memory->offset = take(&map, padded_size(memory));
        if (map.top > *size)
            *size = map.top;
        *endings = (ending){memory, ending_at[memory->last_use]};
        ending_at[memory->last_use] = endings++;
    }
    if (bound->worker_space) {
        storage *memory = bound->worker_space->storage;
        memory->place = PLACE_SLAB;
        memory->offset = bound->slab_size;
        bound->slab_size = size_add(bound->slab_size, memory->size);
    }
    return SARD_OK;
}
