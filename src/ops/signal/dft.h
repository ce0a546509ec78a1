/* What a device's step needs of DFT and STFT. */
#ifndef OPS_SIGNAL_DFT_H
#define OPS_SIGNAL_DFT_H

#include "ops/core/op.h"

/* Gives the axis that a DFT transforms, and the length of the transform. */
sard_status dft_extent(const op_call *call, int *axis, dim *length);

/* Gives the distance between an STFT's frames, and their length. */
sard_status stft_extent(const op_call *call, dim *step, dim *length);

#endif
