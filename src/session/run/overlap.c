#include "session/run/overlap.h"

#include "base/device.h"

#include <stdlib.h>

void extent_add(extent *list, size_t *count, const tensor *t, tensor **output_buffer) {
    if (!t || t->kind == SARD_KIND_NONE || tensor_count(t) == 0)
        return;
    /* The items of a sequence or map may lie anywhere. */
    extent added = {
        .device = (uintptr_t)t->device, .high = UINTPTR_MAX, .output_buffer = output_buffer};
    if (t->kind == SARD_KIND_TENSOR) {
        int64_t first;
        size_t size;
        tensor_extent(t, &first, &size);
        added.low = (uintptr_t)t->data + (uintptr_t)first;
        added.high = added.low + size;
    }
    list[(*count)++] = added;
}

static int compare_starts(const void *left, const void *right) {
    const extent *a = left, *b = right;
    if (a->device != b->device)
        return a->device < b->device ? -1 : 1;
    return (a->low > b->low) - (a->low < b->low);
}

static void evict(const extent *crowded) {
    if (crowded->output_buffer)
        *crowded->output_buffer = NULL;
}

void extents_evict(extent *list, size_t count) {
    qsort(list, count, sizeof *list, compare_starts);
    const extent *furthest = list;
    for (const extent *next = list + 1; next < list + count; next++) {
        if (next->device == furthest->device && next->low < furthest->high) {
            evict(next);
            evict(furthest);
        }
        if (next->device != furthest->device || next->high > furthest->high)
            furthest = next;
    }
}
