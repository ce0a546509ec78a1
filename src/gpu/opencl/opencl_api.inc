/* What Sard uses of OpenCL 1.2's CL/cl.h. See vendor.inc. */
VENDOR_TYPE(cl_int, int32_t)
VENDOR_TYPE(cl_uint, uint32_t)
VENDOR_TYPE(cl_ulong, uint64_t)
VENDOR_TYPE(cl_platform_id, struct _cl_platform_id *)
VENDOR_TYPE(cl_device_id, struct _cl_device_id *)
VENDOR_TYPE(cl_context, struct _cl_context *)
VENDOR_TYPE(cl_command_queue, struct _cl_command_queue *)
VENDOR_TYPE(cl_mem, struct _cl_mem *)
VENDOR_TYPE(cl_program, struct _cl_program *)
VENDOR_TYPE(cl_kernel, struct _cl_kernel *)
VENDOR_TYPE(cl_event, struct _cl_event *)

VENDOR_CONSTANT(CL_SUCCESS, 0)
VENDOR_CONSTANT(CL_MEM_OBJECT_ALLOCATION_FAILURE, -4)
VENDOR_CONSTANT(CL_OUT_OF_RESOURCES, -5)
VENDOR_CONSTANT(CL_OUT_OF_HOST_MEMORY, -6)
VENDOR_CONSTANT(CL_TRUE, 1)
VENDOR_CONSTANT(CL_PLATFORM_NAME, 0x0902)
VENDOR_CONSTANT(CL_CONTEXT_PLATFORM, 0x1084)
VENDOR_CONSTANT(CL_DEVICE_TYPE_CPU, 2)
VENDOR_CONSTANT(CL_DEVICE_TYPE_GPU, 4)
VENDOR_CONSTANT(CL_DEVICE_TYPE_ACCELERATOR, 8)
VENDOR_CONSTANT(CL_DEVICE_TYPE, 0x1000)
VENDOR_CONSTANT(CL_DEVICE_MAX_COMPUTE_UNITS, 0x1002)
VENDOR_CONSTANT(CL_DEVICE_MAX_WORK_GROUP_SIZE, 0x1004)
VENDOR_CONSTANT(CL_DEVICE_MAX_MEM_ALLOC_SIZE, 0x1010)
VENDOR_CONSTANT(CL_DEVICE_GLOBAL_MEM_SIZE, 0x101F)
VENDOR_CONSTANT(CL_DEVICE_LOCAL_MEM_SIZE, 0x1023)
VENDOR_CONSTANT(CL_DEVICE_NAME, 0x102B)
VENDOR_CONSTANT(CL_DRIVER_VERSION, 0x102D)
VENDOR_CONSTANT(CL_DEVICE_VERSION, 0x102F)
VENDOR_CONSTANT(CL_MEM_SIZE, 0x1102)
VENDOR_CONSTANT(CL_MEM_READ_WRITE, 1)
VENDOR_CONSTANT(CL_PROGRAM_BINARY_SIZES, 0x1165)
VENDOR_CONSTANT(CL_PROGRAM_BINARIES, 0x1166)
VENDOR_CONSTANT(CL_PROGRAM_BUILD_LOG, 0x1183)

VENDOR_FUNCTION(cl_int, clGetPlatformIDs, cl_uint, cl_platform_id *, cl_uint *)
VENDOR_FUNCTION(cl_int, clGetPlatformInfo, cl_platform_id, cl_uint, size_t, void *, size_t *)
VENDOR_FUNCTION(cl_int, clGetDeviceIDs, cl_platform_id, cl_ulong, cl_uint, cl_device_id *,
                cl_uint *)
VENDOR_FUNCTION(cl_int, clGetDeviceInfo, cl_device_id, cl_uint, size_t, void *, size_t *)
VENDOR_FUNCTION(cl_context, clCreateContext, const intptr_t *, cl_uint, const cl_device_id *,
                void (*)(const char *, const void *, size_t, void *), void *, cl_int *)
VENDOR_FUNCTION(cl_command_queue, clCreateCommandQueue, cl_context, cl_device_id, cl_ulong,
                cl_int *)
VENDOR_FUNCTION(cl_int, clReleaseCommandQueue, cl_command_queue)
VENDOR_FUNCTION(cl_mem, clCreateBuffer, cl_context, cl_ulong, size_t, void *, cl_int *)
VENDOR_FUNCTION(cl_int, clGetMemObjectInfo, cl_mem, cl_uint, size_t, void *, size_t *)
VENDOR_FUNCTION(cl_int, clReleaseMemObject, cl_mem)
VENDOR_FUNCTION(cl_program, clCreateProgramWithSource, cl_context, cl_uint, const char **,
                const size_t *, cl_int *)
VENDOR_FUNCTION(cl_program, clCreateProgramWithBinary, cl_context, cl_uint, const cl_device_id *,
                const size_t *, const unsigned char **, cl_int *, cl_int *)
VENDOR_FUNCTION(cl_int, clBuildProgram, cl_program, cl_uint, const cl_device_id *, const char *,
                void (*)(cl_program, void *), void *)
VENDOR_FUNCTION(cl_int, clGetProgramInfo, cl_program, cl_uint, size_t, void *, size_t *)
VENDOR_FUNCTION(cl_int, clGetProgramBuildInfo, cl_program, cl_device_id, cl_uint, size_t, void *,
                size_t *)
VENDOR_FUNCTION(cl_int, clReleaseProgram, cl_program)
VENDOR_FUNCTION(cl_kernel, clCreateKernel, cl_program, const char *, cl_int *)
VENDOR_FUNCTION(cl_int, clReleaseKernel, cl_kernel)
VENDOR_FUNCTION(cl_int, clSetKernelArg, cl_kernel, cl_uint, size_t, const void *)
VENDOR_FUNCTION(cl_int, clEnqueueCopyBuffer, cl_command_queue, cl_mem, cl_mem, size_t, size_t,
                size_t, cl_uint, const cl_event *, cl_event *)
VENDOR_FUNCTION(cl_int, clEnqueueNDRangeKernel, cl_command_queue, cl_kernel, cl_uint,
                const size_t *, const size_t *, const size_t *, cl_uint, const cl_event *,
                cl_event *)
VENDOR_FUNCTION(cl_int, clEnqueueReadBuffer, cl_command_queue, cl_mem, cl_uint, size_t, size_t,
                void *, cl_uint, const cl_event *, cl_event *)
VENDOR_FUNCTION(cl_int, clEnqueueWriteBuffer, cl_command_queue, cl_mem, cl_uint, size_t, size_t,
                const void *, cl_uint, const cl_event *, cl_event *)
VENDOR_FUNCTION(cl_int, clFinish, cl_command_queue)
