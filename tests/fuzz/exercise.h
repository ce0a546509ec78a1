/* Does with a model what users do with one. */
#ifndef FUZZ_EXERCISE_H
#define FUZZ_EXERCISE_H

#include "fuzzer.h"

#include <stdbool.h>

/* Loads and runs it on made-up inputs, and now and then inspects or converts it. The options and
 * inputs follow from the bytes, so a finding repeats. With `as_built`, the options are those that
 * let an engine's prepared part be used. */
void exercise(const uint8_t *data, size_t size, bool as_built);

/* A number that is likely to matter as a size, an axis or an index. */
int64_t draw_integer(uint64_t *state, int64_t previous);
double draw_real(uint64_t *state, double previous);

#endif
