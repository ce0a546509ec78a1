/* Places storages in the slab, so that those that are alive together do not overlap. */
#include "base/guard.h"
#include "plan/bind/plan.h"
#include "plan/bind/slab_map.h"

typedef struct ending {
    slab_range *place;
    struct ending *next;
} ending;

static size_t padded_size(const storage *memory) {
    return size_add(memory->size, MEMORY_ALIGNMENT + GUARD_BYTES) / MEMORY_ALIGNMENT *
           MEMORY_ALIGNMENT;
}

sard_status plan_lay_out(plan *bound, const device *where, int steps, arena *temporary,
                         sard_error *error) {
    size_t count = 0;
    for (const storage *memory = bound->storages; memory; memory = memory->next)
        count++;
    slab_map map = {.unused = arena_array(temporary, count, sizeof(slab_range))};
    ending *endings = arena_array(temporary, count, sizeof *endings);
    ending **ending_at = arena_array(temporary, (size_t)steps, sizeof(ending *));
    if (!map.unused || !endings || !ending_at)
        return fail_memory(error);

    size_t *size = where ? &bound->device_slab_size : &bound->slab_size;
    int time = 0;
    for (storage *memory = bound->storages; memory; memory = memory->next) {
        if (memory->place != PLACE_SLAB || memory->device != where)
            continue;
        /* Guards last for a whole plan, so with them no place is used twice. */
        for (; GUARD_BYTES == 0 && time < memory->first_use; time++)
            for (const ending *dead = ending_at[time]; dead; dead = dead->next)
                slab_give_back(&map, dead->place);
        slab_range *place = slab_take(&map, padded_size(memory));
        memory->offset = place->offset;
        if (map.top > *size)
            *size = map.top;
        *endings = (ending){place, ending_at[memory->last_use]};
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
