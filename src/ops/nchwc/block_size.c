/* Tells the block size from the filters, for models whose channels are all multiples of 16.
 *
 * Training gives each output channel a magnitude of its own. Read the filters in rows of 16
 * numbers. With either block size, a column belongs to one output channel. With blocks of 8, the
 * two halves of a row belong to the same eight channels, and with blocks of 16 they do not. So the
 * difference between the halves is compared with that between even and odd rows, which is noise. */
#include "ops/nchwc/nchwc.h"

#include <math.h>

enum {
    LEAST_ROWS = 8,     /* in a sample, which lies within one block of outputs */
    LEAST_SAMPLES = 16, /* for a verdict */
    MARGIN = 3          /* by which one sum must pass another to count as larger */
};

/* Sums of squares of the columns' log energies. */
typedef struct contrasts {
    double between_rows, between_halves, between_columns;
    int64_t sample_count;
} contrasts;

static void add_sample(contrasts *sums, const float *numbers, int64_t count) {
    double levels[4][8] = {0}; /* the halves of the even rows, then those of the odd rows */
    for (int64_t i = 0; i < count; i++)
        levels[i / 8 % 4][i % 8] += (double)numbers[i] * numbers[i];
    /* Centring removes the magnitudes of the input channels. */
    for (int part = 0; part < 4; part++) {
        double mean = 0;
        for (int i = 0; i < 8; i++) {
            levels[part][i] = log(levels[part][i] + 1e-20);
            mean += levels[part][i] / 8;
        }
        for (int i = 0; i < 8; i++)
            levels[part][i] -= mean;
    }
    for (int part = 0; part < 4; part++) {
        for (int i = 0; i < 8; i++) {
            sums->between_rows += pow(levels[part][i] - levels[part ^ 2][i], 2) / 2;
            sums->between_halves += pow(levels[part][i] - levels[part ^ 1][i], 2) / 2;
            sums->between_columns += pow(levels[part][i], 2);
        }
    }
    sums->sample_count++;
}

static sard_status add_filters(contrasts *sums, module *unit, value *filters, sard_error *error) {
    const tensor *facts = filters && filters->is_constant ? &filters->facts : NULL;
    if (!facts || facts->type != SARD_FLOAT32 || facts->rank != 4)
        return SARD_OK;
    int64_t sample_size = 8 * tensor_span(facts, 1, 4);
    if (sample_size < 16 * LEAST_ROWS || sample_size % 32 != 0)
        return SARD_OK;
    TRY(value_load(unit, filters, error));
    for (int64_t sample = 0; sample < facts->shape[0] / 8; sample++)
        add_sample(sums, (const float *)facts->data + sample * sample_size, sample_size);
    value_unload(filters);
    return SARD_OK;
}

static int verdict(const contrasts *sums) {
    if (sums->sample_count < LEAST_SAMPLES)
        return 0;
    if (sums->between_halves > MARGIN * sums->between_rows)
        return 16;
    return sums->between_columns > MARGIN * sums->between_halves ? 8 : 0;
}

sard_status nchwc_block_of_weights(module *unit, int *block, sard_error *error) {
    *block = 0;
    contrasts sums = {0};
    for (const graph *g = unit->graphs; g; g = g->next_in_module) {
        for (const node *n = g->first; n && !*block; n = n->next) {
            if (!is_nchwc(n, "Conv"))
                continue;
            TRY(add_filters(&sums, unit, node_input(n, 1), error));
            *block = verdict(&sums);
        }
    }
    return SARD_OK;
}
