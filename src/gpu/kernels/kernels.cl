/* All of the shared kernels as one unit. nvcc compiles this file; for OpenCL the build embeds its
 * text with each include expanded, so no other kernel file includes anything. */
#include "fuse/epilogue_code.h"
#include "gpu/kernels/arguments.h"
#include "gpu/kernels/image_arguments.h"

#include "gpu/kernels/axis_arguments.h"
#include "gpu/kernels/quantized/arguments.h"
#include "gpu/kernels/recurrent_arguments.h"

#include "gpu/kernels/prelude.cl"

#include "gpu/kernels/epilogue.cl"
#include "gpu/kernels/output_tile.cl"
#include "gpu/kernels/quantized/bytes.cl"
#include "gpu/kernels/quantized/integer_sums.cl"
#include "gpu/kernels/quantized/weights.cl"
#include "gpu/kernels/tile.cl"

#include "gpu/kernels/attention.cl"
#include "gpu/kernels/col2im.cl"
#include "gpu/kernels/copy.cl"
#include "gpu/kernels/elementwise.cl"
#include "gpu/kernels/gemv.cl"
#include "gpu/kernels/map.cl"
#include "gpu/kernels/matmul.cl"
#include "gpu/kernels/reduce.cl"
#include "gpu/kernels/resample.cl"
#include "gpu/kernels/sampling.cl"
#include "gpu/kernels/window.cl"

/* These use functions of the files above, and sort.cl uses those of scan.cl. */
#include "gpu/kernels/channels.cl"
#include "gpu/kernels/normalize.cl"
#include "gpu/kernels/quantized/convert.cl"
#include "gpu/kernels/quantized/integer_matmul.cl"
#include "gpu/kernels/quantized/weight_only.cl"
#include "gpu/kernels/recurrent.cl"
#include "gpu/kernels/scan.cl"
#include "gpu/kernels/sort.cl"
#include "gpu/kernels/triangle.cl"
