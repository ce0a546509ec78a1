/* The files of the GPU vendors' libraries on this system, and their folders in NVIDIA's wheels. */
#ifndef BASE_OS_GPU_LIBRARIES_H
#define BASE_OS_GPU_LIBRARIES_H

#ifdef _WIN32
#define CUDA_DRIVER_FILE "nvcuda.dll"
#define CUBLASLT_FILE(release) "cublasLt64_" #release ".dll"
#define CUDNN_FILE "cudnn64_9.dll"
#define CUDNN_PARTS                                                                                \
    "cudnn_" /* it asks for them by name, and ends the process if one is not found */
#define WHEEL_FOLDER(package) "nvidia/" package "/bin"
#define CUDA_13_WHEEL_FOLDER "nvidia/cu13/bin/x86_64"
#else
#define CUDA_DRIVER_FILE "libcuda.so.1"
#define CUBLASLT_FILE(release) "libcublasLt.so." #release
#define CUDNN_FILE "libcudnn.so.9"
#define CUDNN_PARTS NULL
#define WHEEL_FOLDER(package) "nvidia/" package "/lib"
#define CUDA_13_WHEEL_FOLDER "nvidia/cu13/lib"
#endif

/* NO_GPU_REASON is what it means that machine_has_gpu is false. */
#if defined(_WIN32)
#define OPENCL_FILES "OpenCL.dll"
#define NO_GPU_REASON "no GPU's driver has installed OpenCL.dll"
#elif defined(__APPLE__)
#define OPENCL_FILES "/System/Library/Frameworks/OpenCL.framework/OpenCL"
#define NO_GPU_REASON "there is no GPU"
#else
#define OPENCL_FILES "libOpenCL.so.1", "libOpenCL.so"
#define NO_GPU_REASON "/dev shows no GPU"
#endif

#endif
