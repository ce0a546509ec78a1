#include "ops/core/compose.h"
#include "ops/index/order.h"
#include "ops/index/positions.h"

#include <string.h>

typedef struct unique_parameters {
    int64_t axis, sorted;
} unique_parameters;

static const attribute_rule unique_attributes[] = {
    RULE(unique_parameters, axis, INT),
    RULE(unique_parameters, sorted, INT, .integer = 1),
    {0},
};

enum {
    FIRST_PLACES = 1,
    INVERSE,
    COUNTS
};

static sard_status unique_infer(const op_call *call) {
    for (int i = 1; i < call->output_count; i++)
        op_unknown_shape(call, call->outputs[i], 1);
    return shape_of_selection(call, ((const unique_parameters *)call->parameters)->axis);
}

/* The slices that are compared, as [outer, size, inner] strings or keys. */
typedef struct slices {
    selection layout;
    const sard_string *strings;
    int64_t *keys;
} slices;

static sard_status slices_start(const op_call *call, int axis, slices *all) {
    const tensor *x = call->inputs[0];
    *all = (slices){.layout = select_on_axis(x, axis, NULL, 0)};
    if (x->type == SARD_STRING) {
        all->strings = x->data;
        return SARD_OK;
    }
    sard_type type = x->type;
    if (type_in(type, TYPES_COMPLEX)) {
        type = type == SARD_COMPLEX64 ? SARD_FLOAT32 : SARD_FLOAT64;
        all->layout.inner *= 2;
    }
    int64_t count = all->layout.outer * all->layout.size * all->layout.inner;
    if (!(all->keys = op_scratch(call, count, sizeof(int64_t))))
        return fail_memory(call->error);
    for (int64_t first = 0; first < count; first += KEY_CHUNK)
        order_keys(type, (const char *)x->data + type_bytes(type, first),
                   min_i64(KEY_CHUNK, count - first), all->keys + first);
    return SARD_OK;
}

static int compare_elements(const slices *all, int64_t a, int64_t b) {
    if (all->keys)
        return (all->keys[a] > all->keys[b]) - (all->keys[a] < all->keys[b]);
    sard_string left = all->strings[a], right = all->strings[b];
    size_t common = left.length < right.length ? left.length : right.length;
    int order = common ? memcmp(left.data, right.data, common) : 0;
    return order ? order : (left.length > right.length) - (left.length < right.length);
}

static int compare_slices(const slices *all, int64_t a, int64_t b) {
    int64_t size = all->layout.size, inner = all->layout.inner;
    int order = 0;
    for (int64_t outer = 0; inner > 0 && !order && outer < all->layout.outer; outer++)
        for (int64_t i = 0; !order && i < inner; i++)
            order = compare_elements(all, (outer * size + a) * inner + i,
                                     (outer * size + b) * inner + i);
    return order;
}

/* Whether slice `a` may stay before slice `b`. Slices of one number are by far the most common. */
static inline bool is_in_order(const slices *all, int64_t a, int64_t b) {
    if (all->keys && all->layout.outer == 1 && all->layout.inner == 1)
        return all->keys[a] <= all->keys[b];
    return compare_slices(all, a, b) <= 0;
}

/* A stable merge sort of the slices' numbers. The two arrays may change places. */
static sard_status sort_slices(const op_call *call, const slices *all, int64_t **order,
                               int64_t **spare) {
    int64_t size = all->layout.size;
    for (int64_t i = 0; i < size; i++)
        (*order)[i] = i;
    for (int64_t width = 1; width < size; width *= 2) {
        TRY(op_poll(call));
        int64_t *from = *order, *to = *spare;
        for (int64_t start = 0; start < size; start += 2 * width) {
            int64_t middle = min_i64(start + width, size), end = min_i64(middle + width, size);
            for (int64_t i = start, a = start, b = middle; i < end; i++) {
                bool left = b == end || (a < middle && is_in_order(all, from[a], from[b]));
                to[i] = from[left ? a : b];
                a += left;
                b += !left;
            }
        }
        *order = to;
        *spare = from;
    }
    return SARD_OK;
}

static sard_status give_list(const op_call *call, int output, const int64_t *items, int64_t count) {
    if (output >= call->output_count)
        return SARD_OK;
    tensor_set_shape(call->outputs[output], 1, &count);
    TRY(op_allocate(call, output));
    memcpy(call->outputs[output]->data, items, (size_t)count * sizeof *items);
    return SARD_OK;
}

static sard_status unique_compute(const op_call *call) {
    const unique_parameters *parameters = call->parameters;
    int axis = selection_axis(call, parameters->axis);
    slices all;
    TRY(slices_start(call, axis, &all));
    int64_t size = all.layout.size, *order = op_scratch(call, size, 5 * sizeof(int64_t));
    if (!order)
        return fail_memory(call->error);
    int64_t *leaders = order + size, *inverse = order + 2 * size;
    int64_t *first_places = order + 3 * size, *counts = order + 4 * size, found = 0;
    TRY(sort_slices(call, &all, &order, &leaders));

    /* A slice's leader is the first that equals it. In both orders it comes before the others. */
    for (int64_t i = 0; i < size; i++) {
        bool repeats = i > 0 && compare_slices(&all, order[i - 1], order[i]) == 0;
        leaders[order[i]] = repeats ? leaders[order[i - 1]] : order[i];
    }
    for (int64_t i = 0; i < size; i++) {
        int64_t slice = parameters->sorted ? order[i] : i;
        if (leaders[slice] == slice) {
            first_places[found] = slice;
            inverse[slice] = found++;
        }
        inverse[slice] = inverse[leaders[slice]];
        counts[inverse[slice]]++;
    }
    TRY(take_selection(call, axis, select_on_axis(call->inputs[0], axis, first_places, found)));
    TRY(give_list(call, FIRST_PLACES, first_places, found));
    TRY(give_list(call, INVERSE, inverse, size));
    return give_list(call, COUNTS, counts, found);
}

const op_definition op_unique = {
    .name = "Unique",
    .since = 11,
    .inputs = {1, 1},
    .outputs = {1, 4},
    .input_types = {TYPES_ALL},
    .output_types = {LIKE(0), TYPE(INT64)},
    .flags = OP_ANY_RANK | OP_DYNAMIC,
    .attributes = unique_attributes,
    .infer = unique_infer,
    .compute = unique_compute,
};

/* ONNX Runtime's Unique keeps the order of first appearance, and does not give the first places. */
static sard_status microsoft_unique_expand(builder *b, node *n) {
    value *outputs[4];
    compose_expect_rank(b, n->inputs[0], "the input", 1, 1);
    build_node(b, &op_unique, VALUES(n->inputs[0]), WITH(SET_INT("sorted", 0)), outputs, 4);
    return compose_replace(b, n, VALUES(outputs[0], outputs[INVERSE], outputs[COUNTS]));
}

const op_definition op_microsoft_unique = {
    .name = "Unique",
    .domain = DOMAIN_MICROSOFT,
    .inputs = {1, 1},
    .outputs = {1, 3},
    .expand = microsoft_unique_expand,
};
