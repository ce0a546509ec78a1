/* Finds which of many values may have bytes in common with another. */
#ifndef SESSION_OVERLAP_H
#define SESSION_OVERLAP_H

#include "base/tensor.h"

typedef struct extent {
    uintptr_t device, low, high;
    tensor **output_buffer; /* may be NULL */
} extent;

/* Appends the value's extent to the `*count` there are, unless it is NULL or empty. */
void extent_add(extent *list, size_t *count, const tensor *t, tensor **output_buffer);

/* Clears the output buffer of each extent that overlaps another. It also sorts the list. */
void extents_evict(extent *list, size_t count);

#endif
