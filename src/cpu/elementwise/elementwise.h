/* The parts of the elementwise step that other steps use too. */
#ifndef CPU_ELEMENTWISE_ELEMENTWISE_H
#define CPU_ELEMENTWISE_ELEMENTWISE_H

#include "fuse/epilogue.h"
#include "plan/bind/bind.h"

/* Reads an operand as it lies, unless it has the result's shape and another innermost axis. Then it
 * is copied into the result's layout first. */
const tensor *read_along(binder *b, const value *v, const tensor *result);

/* Emits a chain from the step's first input to its last output, which may not be empty. The first
 * `own_count` operations take their operands from `own`; their `node` and `operand` are 0. */
void chain_emit(binder *b, const step *s, const char *kernel, const epilogue *chain,
                const tensor *const *own, int own_count);

#endif
