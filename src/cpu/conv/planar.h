#ifndef CPU_CONV_PLANAR_H
#define CPU_CONV_PLANAR_H

#include "cpu/conv/convolution.h"

/* Binds a MaxPool or AveragePool, indices included, on row-major planes. Returns false, having done
 * nothing, when the kernels cannot take its type or its window. */
bool planar_bind_pool(binder *b, const step *s, const conv_geometry *v);

#endif
