#include "session/verify/rounded_inputs.h"

#include "cpu/steps.h"
#include "ops/core/registry.h"
#include "ops/quantized/mat_mul_nbits.h"

#include <math.h>
#include <string.h>

#define LARGEST_CODE 127
/* A block of smaller numbers becomes zeros, since the inverse of its scale would overflow. */
#define LEAST_PEAK 0x1p-120F

static sard_status note_step(const step *s, table *roundings, sard_error *error) {
    for (int i = 0; i < s->node_count; i++) {
        const node *n = s->nodes[i];
        if (n->op != &op_mat_mul_nbits)
            continue;
        size_t length = strlen(n->name);
        input_rounding own = s->kind == &cpu_nbits                ? ROUNDING_KNOWN
                             : s->provider && s->provider->device ? ROUNDING_UNKNOWN
                                                                  : ROUNDING_NONE;
        input_rounding *noted = table_find(roundings, n->name, length);
        if (noted) {
            *noted = *noted == own ? own : ROUNDING_UNKNOWN; /* names need not be unique */
            continue;
        }
        const char *name = arena_copy(roundings->memory, n->name, length);
        noted = arena_copy(roundings->memory, &own, sizeof own);
        if (!name || !noted || !table_put(roundings, name, length, noted))
            return fail_memory(error);
    }
    return SARD_OK;
}

sard_status rounded_inputs_find(const program *prepared, table *roundings, sard_error *error) {
    for (const subgraph_plan *sub = prepared->subgraphs; sub; sub = sub->next)
        for (int i = 0; i < sub->step_count; i++)
            TRY(note_step(sub->steps[i], roundings, error));
    return SARD_OK;
}

input_rounding node_input_rounding(const table *roundings, const node *n) {
    const attribute *given = node_attribute(n, "accuracy_level");
    int64_t level = given && given->kind == ATTRIBUTE_INT ? given->integer : 0;
    if (strcmp(n->op_type, "QMoE") == 0 && level == NBITS_ACCURACY_INT8)
        return ROUNDING_UNKNOWN;
    if (strcmp(n->op_type, "MatMulNBits") != 0 || level <= 1)
        return ROUNDING_NONE;
    /* A node that the fast path lacks was folded, or merged with its twin. */
    const input_rounding *noted = table_find(roundings, n->name, strlen(n->name));
    if (!noted || *noted != ROUNDING_KNOWN)
        return noted ? *noted : ROUNDING_UNKNOWN;
    /* In a model of 16 bits, the fast path rounds a float32 value that no output can show. */
    const value *input = node_input(n, NBITS_INPUT), *scales = node_input(n, NBITS_SCALES);
    return input && !input->is_constant && scales && scales->is_constant &&
                   scales->facts.type == SARD_FLOAT32
               ? ROUNDING_KNOWN
               : ROUNDING_UNKNOWN;
}

/* The arithmetic must be that of the fast kernel, so that ties fall the same way. */
static void round_block(float *x, int64_t count) {
    float peak = 0;
    for (int64_t i = 0; i < count; i++)
        peak = fmaxf(peak, fabsf(x[i]));
    float inverse = peak > LEAST_PEAK ? LARGEST_CODE / peak : 0;
    for (int64_t i = 0; i < count; i++)
        x[i] = rintf(x[i] * inverse) * (peak / LARGEST_CODE);
}

static sard_status add_rounded(graph *g, const value *constant, int64_t block_size, value **result,
                               sard_error *error) {
    tensor copy;
    TRY(tensor_clone(&copy, &constant->facts, g->module->memory.account, error));
    int64_t depth = copy.shape[copy.rank - 1], count = tensor_count(&copy);
    for (int64_t row = 0; row < count; row += depth)
        for (int64_t k = 0; k < depth; k += block_size)
            round_block((float *)copy.data + row + k, min_i64(block_size, depth - k));
    *result = graph_add_constant(g, constant->name, &copy);
    return *result ? SARD_OK : fail_memory(error);
}

sard_status rounded_inputs_feed(const table *roundings, graph *g, value *input,
                                const value *from_fast, sard_error *error) {
    if (from_fast->facts.type != SARD_FLOAT32 || from_fast->facts.rank < 1)
        return SARD_OK;
    value *rounded = NULL;
    int64_t block_size = 0;
    for (use *reading = input->uses, *next; reading; reading = next) {
        next = reading->next;
        node *n = reading->reader;
        if (n->op != &op_mat_mul_nbits || use_index(reading) != NBITS_INPUT ||
            node_input_rounding(roundings, n) != ROUNDING_KNOWN)
            continue;
        int64_t own_size = ((const nbits_parameters *)n->parameters)->block_size;
        if (own_size != block_size)
            TRY(add_rounded(g, from_fast, own_size, &rounded, error));
        block_size = own_size;
        node_set_input(n, NBITS_INPUT, rounded);
    }
    return SARD_OK;
}
