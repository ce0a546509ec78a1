/* How far a value from a fast path is from the plain path's. */
#ifndef SESSION_DIFFERENCE_H
#define SESSION_DIFFERENCE_H

#include "base/tensor.h"
#include "base/text.h"

typedef struct difference {
    bool diverges;
    bool is_rounding; /* it is past the tolerance, but rounding steps or near ties explain that */
    /* The largest error, over the largest finite plain magnitude. Infinite where the kinds, types,
     * shapes or strings differ, and where only one side is not finite. */
    double relative;
    double without_rounding;                   /* with `is_rounding`, the error that is left */
    char detail[2 * sizeof(shape_text) + 128]; /* what differs most, or why nothing can */
} difference;

/* Both values are dense and on the host. Only floating-point numbers get the tolerance. For a type
 * of 16 bits or fewer, it is at least a few rounding errors. */
difference difference_measure(const tensor *fast, const tensor *plain, double tolerance);

/* Works like difference_measure on two tensors of floats, but lets no large number hide the errors
 * of the others. With `by_row`, each row of the last axis is judged by its own magnitude. Without
 * it, so is each number that a mask has made very negative. */
difference difference_measure_closely(const tensor *fast, const tensor *plain, double tolerance,
                                      bool by_row);

/* Appends the JSON that sard_verify calls a VALUE. */
void difference_write(const char *name, const difference *found, text *out);

/* As sard_tensor_compare describes. */
sard_status difference_report(const char *name, const tensor *got, const tensor *wanted,
                              double tolerance, char **json, sard_error *error);

#endif
