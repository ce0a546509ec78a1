/* The slab's map and the search for overlapping values, against comparing every pair. */
#include "plan/bind/slab_map.h"
#include "session/run/overlap.h"
#include "testing.h"

#include <stdlib.h>

enum {
    PLACES = 400,
    TURNS = 20000
};

static void stretches_never_overlap_and_gaps_are_reused(void **state) {
    (void)state;
    static slab_range unused[TURNS];
    slab_range *held[PLACES] = {0};
    slab_map map = {unused};
    unsigned seed = 1;
    size_t in_use = 0, most_in_use = 0, highest = 0;
    for (int turn = 0; turn < TURNS; turn++) {
        slab_range **place = &held[rand_r(&seed) % PLACES];
        if (*place) {
            in_use -= (*place)->size;
            slab_give_back(&map, *place);
            *place = NULL;
            continue;
        }
        size_t size = 1 + (size_t)rand_r(&seed) % (turn % 2 ? 8 : 300);
        slab_range *taken = slab_take(&map, size);
        assert_true(taken->size == size && taken->offset + size <= map.top);
        for (int i = 0; i < PLACES; i++)
            if (held[i] && held[i]->offset < taken->offset + size &&
                taken->offset < held[i]->offset + held[i]->size)
                fail_msg("turn %d overlaps", turn);
        *place = taken;
        in_use += size;
        most_in_use = in_use > most_in_use ? in_use : most_in_use;
        highest = map.top > highest ? map.top : highest;
    }
    assert_in_range(highest, most_in_use, most_in_use * 3 / 2);
    for (int i = 0; i < PLACES; i++)
        if (held[i])
            slab_give_back(&map, held[i]);
    assert_int_equal(map.top, 0);
}

static bool share_bytes(const tensor *a, const tensor *b) {
    const char *left = a->data, *right = b->data;
    return a->shape[0] > 0 && b->shape[0] > 0 && a->device == b->device &&
           left < right + b->shape[0] && right < left + a->shape[0];
}

static void exactly_the_values_that_overlap_lose_their_buffers(void **state) {
    (void)state;
    static char bytes[64];
    unsigned seed = 1;
    for (int round = 0; round < 2000; round++) {
        tensor views[6], *output_buffers[COUNT_OF(views)];
        extent list[COUNT_OF(views)];
        size_t count = 0;
        for (size_t i = 0; i < COUNT_OF(views); i++) {
            views[i] = (tensor){.type = SARD_UINT8, .rank = 1, .strides = {1}};
            views[i].shape[0] = rand_r(&seed) % 16;
            views[i].data = bytes + rand_r(&seed) % 48;
            views[i].device = rand_r(&seed) % 4 ? NULL : (const void *)&seed;
            output_buffers[i] = &views[i];
            extent_add(list, &count, &views[i], &output_buffers[i]);
        }
        extents_evict(list, count);
        for (size_t i = 0; i < COUNT_OF(views); i++) {
            bool overlaps = false;
            for (size_t k = 0; k < COUNT_OF(views); k++)
                overlaps |= k != i && share_bytes(&views[i], &views[k]);
            assert_int_equal(output_buffers[i] == NULL, overlaps);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stretches_never_overlap_and_gaps_are_reused),
        cmocka_unit_test(exactly_the_values_that_overlap_lose_their_buffers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
