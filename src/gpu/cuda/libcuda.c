#include "gpu/cuda/libcuda.h"

#include "base/os/gpu_libraries.h"
#include "base/os/library.h"
#include "base/os/lock.h"

#include <string.h>

struct libcuda_functions libcuda;

static struct {
    once_guard once;
    sard_status status;
    sard_error error;
    int version;
} driver = {.once = ONCE_INITIALIZER};

static const char *advice_for(CUresult result) {
    switch (result) {
    case CUDA_ERROR_OUT_OF_MEMORY:
        return "; the GPU is out of memory: free some, or choose another device";
    case CUDA_ERROR_NOT_INITIALIZED:
        return "; CUDA does not survive fork: start worker processes with spawn";
    case CUDA_ERROR_STUB_LIBRARY:
        return "; the libcuda that was found is the toolkit's stub: take its folder out of "
               "LD_LIBRARY_PATH";
    case CUDA_ERROR_NO_DEVICE:
        return "; no NVIDIA GPU is visible: check nvidia-smi and CUDA_VISIBLE_DEVICES";
    case CUDA_ERROR_NO_BINARY_FOR_GPU:
        return "; this build has no code for the card: build with its number in "
               "SARD_CUDA_ARCHITECTURES";
    case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
        return "; the driver is older than the nvcc that built Sard: update the NVIDIA driver";
    case CUDA_ERROR_ILLEGAL_ADDRESS:
        return "; check the size and lifetime of memory that is bound on the device. CUDA needs "
               "a new process after this";
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
        return "; the driver's library and kernel module differ: restart after a driver update";
    default:
        return "";
    }
}

sard_status libcuda_check(CUresult result, const char *function, sard_error *error) {
    if (result == CUDA_SUCCESS)
        return SARD_OK;
    const char *name = NULL;
    libcuda.cuGetErrorName(result, &name);
    return fail(error,
                result == CUDA_ERROR_OUT_OF_MEMORY ? SARD_OUT_OF_MEMORY : SARD_PROVIDER_ERROR,
                "CUDA's %s failed with %s (%d)%s", function, name ? name : "an error", result,
                advice_for(result));
}

static _Thread_local struct {
    int depth;
    CUstreamCaptureMode mode; /* the caller's own, while the depth is above 0 */
} entered;

void libcuda_enter(CUcontext context) {
    libcuda.cuCtxPushCurrent_v2(context);
    if (entered.depth++ == 0) {
        entered.mode = CU_STREAM_CAPTURE_MODE_RELAXED;
        libcuda.cuThreadExchangeStreamCaptureMode(&entered.mode);
    }
}

void libcuda_exit(void) {
    if (--entered.depth == 0)
        libcuda.cuThreadExchangeStreamCaptureMode(&entered.mode);
    libcuda.cuCtxPopCurrent_v2(&(CUcontext){0});
}

sard_status libcuda_leave(CUresult result, const char *function, sard_error *error) {
    libcuda_exit();
    return libcuda_check(result, function, error);
}

static sard_status load(int *version, sard_error *error) {
    const int needed = CUDA_TOOLKIT_MAJOR;
    if (needed == 0)
        return fail(error, SARD_PROVIDER_ERROR,
                    "this build of Sard has no CUDA kernels; build it with the nvcc of CUDA 12 or "
                    "13 on PATH");
    const int first_release = needed == 12 ? 525 : 580;
    const char *missing;
    sard_error reason;
    if (library_open((const char *[]){CUDA_DRIVER_FILE, NULL}, libcuda_symbols, &libcuda, &missing,
                     &reason) != SARD_OK)
        return fail(error, SARD_PROVIDER_ERROR,
                    "no NVIDIA driver was found (%s); install release %d or later, and in a "
                    "container pass the GPU through",
                    reason.message, first_release);
    if (libcuda.cuDriverGetVersion && libcuda.cuDriverGetVersion(version) == CUDA_SUCCESS &&
        *version < 1000 * needed)
        return fail(error, SARD_PROVIDER_ERROR,
                    "the NVIDIA driver supports CUDA %d.%d, but this build of Sard needs CUDA %d; "
                    "update the driver to release %d or later%s",
                    *version / 1000, *version % 1000 / 10, needed, first_release,
                    *version >= 12000 ? ", or build Sard with the nvcc of CUDA 12" : "");
    if (missing && strcmp(missing, "cuFuncGetParamInfo") != 0)
        return fail(error, SARD_PROVIDER_ERROR,
                    "the NVIDIA driver lacks %s; update it to release %d or later", missing,
                    first_release);
    return libcuda_check(libcuda.cuInit(0), "cuInit", error);
}

static void load_once(void) {
    driver.status = load(&driver.version, &driver.error);
}

sard_status libcuda_open(int *version, sard_error *error) {
    run_once(&driver.once, load_once);
    if (driver.status != SARD_OK)
        return fail(error, SARD_PROVIDER_ERROR, "%s", driver.error.message);
    *version = driver.version;
    return SARD_OK;
}
