/* The steps that the normalisations share. */
#ifndef OPS_NN_STANDARDIZE_H
#define OPS_NN_STANDARDIZE_H

#include "ops/reduce/lanes.h"

/* Subtracts the lane's mean from it, and returns that. */
double lane_center(lane *current);

double lane_mean_square(const lane *current);

/* Multiplies the lane by `factor` and the job's operand 0, then adds operand 1, where it has them.
 */
void lane_rescale(lane *current, double factor);

/* Gives the axes of a call of MeanVarianceNormalization. Bit i of `mask` is axis i. */
sard_status mean_variance_axes(const op_call *call, uint32_t *mask);

#endif
