/* NVIDIA's driver library: finding it, calling it, and putting its failures into words. */
#ifndef GPU_CUDA_LIBCUDA_H
#define GPU_CUDA_LIBCUDA_H

#include "base/error.h"

#define VENDOR_LIST "gpu/cuda/driver_api.inc"
#define VENDOR_TABLE libcuda_functions
#define VENDOR_SYMBOLS libcuda_symbols
#include "gpu/cuda/vendor.inc"

/* Filled by libcuda_open. */
extern struct libcuda_functions libcuda;

/* Loads and initialises the driver on the first call; later calls give the same answer. `version`
 * receives the newest CUDA that it supports, as 1000 * major + 10 * minor. */
sard_status libcuda_open(int *version, sard_error *error);

/* Converts the result of a call to `function` into a status. */
sard_status libcuda_check(CUresult result, const char *function, sard_error *error);

/* Every call of the driver or a library lies between these two, which may nest. They push the
 * context, and relax the thread's capture mode. In CUDA's default mode, a capture on any other
 * thread would make an allocation or a wait fail here, and would then fail itself. */
void libcuda_enter(CUcontext context);
void libcuda_exit(void);

/* Calls libcuda_exit, and then works like libcuda_check. */
sard_status libcuda_leave(CUresult result, const char *function, sard_error *error);

/* Calls a function of the driver in a context, and yields a status. The calling thread's own
 * context, which may be another library's, is left as it was. */
#define CUDA_CALL(context, error, function, ...)                                                   \
    (libcuda_enter(context), libcuda_leave(libcuda.function(__VA_ARGS__), #function, error))

#endif
