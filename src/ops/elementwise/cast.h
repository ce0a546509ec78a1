/* Conversion between element types, for code outside Cast's own file. */
#ifndef OPS_ELEMENTWISE_CAST_H
#define OPS_ELEMENTWISE_CAST_H

#include "ops/core/op.h"

/* Converts input 0 to the type of output 0. It needs no node, and NULL parameters mean Cast's
 * defaults. */
sard_status cast_compute(const op_call *call);

/* For `upgrade`: build_input_from_attribute, with the type of input 0. */
sard_status build_input_like_first(builder *b, node *n, const char *name, int input);

/* For `setup`: fails unless the attribute `name`, whose value is `type`, names one of `allowed`. */
sard_status expect_type_attribute(const char *name, int64_t type, type_set allowed,
                                  sard_error *error);

#endif
