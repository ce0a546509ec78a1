#include "mutator/mutator.h"

/* Some are listed more than once, to be chosen more often. */
static mutation *const mutations[] = {
    change_attribute,       change_attribute,
    change_attribute,       change_attribute,
    add_attribute,          add_attribute,
    change_element,         change_element,
    change_element,         change_element,
    change_shape,           change_shape,
    change_size_everywhere, change_size_everywhere,
    change_size_everywhere, change_type,
    change_type_everywhere, change_constancy,
    change_operator,        rewire_input,
    change_outputs,         append_node,
    change_opset,
};

size_t mutate_model(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
    tree model = {.state = seed};
    size_t written = 0;
    if (tree_read(&model, (span){data, size})) {
        int left = draw(&model.state, 4) ? 1 : 2;
        for (int tries = 0; left > 0 && tries < 32; tries++)
            left -= DRAW_FROM(&model.state, mutations)(&model);
        written = tree_write(&model, data, capacity);
    }
    arena_destroy(&model.memory);
    return written ? written : size;
}
