/* Keeps the sensitive layers wider, so that the outputs' error stays within a bound.
 *
 * A trial for each layer would take too long. But the layers' errors roughly add up, so a trial of
 * half a group also tells the error of the other half. The worst group is halved again and again,
 * which finds a single culprit in a few trials. Then the layers with the most error for each weight
 * are widened, and a trial of the whole model checks the result. */
#ifndef QUANTIZE_WIDEN_H
#define QUANTIZE_WIDEN_H

#include "quantize/layers.h"

/* The job must have samples. It logs a warning if the bound is out of reach. */
sard_status widen_layers(layer_list *list, const conversion *job, sard_error *error);

#endif
