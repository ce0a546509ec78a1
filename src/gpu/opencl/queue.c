/* Memory, copies and launches. OpenCL 1.2 has no addresses on the host's side, so the driver makes
 * them up from a buffer's number and an offset. No host memory can lie at any of them. */
#include "gpu/opencl/opencl_device.h"

#include <stdlib.h>

enum {
    OFFSET_BITS = 38,
    MAX_BUFFERS = 1 << 24
};

#define FIRST_ADDRESS ((uintptr_t)1 << 62)

/* Every OpenCL device takes this many bytes of arguments, and attention has the most. */
_Static_assert(sizeof(attention_arguments) + sizeof(cl_ulong) * 2 * MAX_POINTERS <= 1024,
               "the kernels' arguments are too large");

typedef struct opencl_stream {
    stream base;
    cl_command_queue queue;
} opencl_stream;

static size_t number_of(const void *address) {
    return ((uintptr_t)address - FIRST_ADDRESS) >> OFFSET_BITS;
}

static size_t offset_of(const void *address) {
    return (uintptr_t)address & (((uintptr_t)1 << OFFSET_BITS) - 1);
}

/* The caller holds the lock. Returns NULL for an address that is not one of the device's. */
static cl_mem buffer_at(const opencl_device *self, const void *address) {
    return number_of(address) < self->buffer_count ? self->buffers[number_of(address)] : NULL;
}

/* The caller holds the lock. The table lasts as long as the process, so no account pays for it. */
static bool find_free_number(opencl_device *self, size_t *number) {
    for (*number = 0; *number < self->buffer_count; ++*number)
        if (!self->buffers[*number])
            return true;
    size_t count = 2 * self->buffer_count + 64;
    cl_mem *larger = count <= MAX_BUFFERS ? realloc(self->buffers, count * sizeof(cl_mem)) : NULL;
    if (!larger)
        return false;
    self->buffers = larger;
    while (self->buffer_count < count)
        larger[self->buffer_count++] = NULL;
    return true;
}

static sard_status allocate(const device *where, size_t size, void **address, sard_error *error) {
    opencl_device *self = (opencl_device *)where;
    if (size > self->largest_buffer || size >> OFFSET_BITS)
        return fail(error, SARD_OUT_OF_MEMORY,
                    "%zu bytes are needed at once, but %s allows %" PRIu64
                    ": use a smaller batch, or choose another device",
                    size, self->base.description, self->largest_buffer);
    TRY(opencl_enter(self, error));
    size_t number;
    cl_int result = CL_OUT_OF_HOST_MEMORY;
    if (find_free_number(self, &number))
        self->buffers[number] =
            opencl.clCreateBuffer(self->context, CL_MEM_READ_WRITE, size, NULL, &result);
    mutex_unlock(&self->lock);
    *address =
        (void *)(FIRST_ADDRESS + (number << OFFSET_BITS)); // NOLINT(performance-no-int-to-ptr)
    return opencl_check(result, "clCreateBuffer", error);
}

static void release(const device *where, void *address) {
    opencl_device *self = (opencl_device *)where;
    if (opencl_enter(self, NULL) != SARD_OK)
        return;
    opencl.clReleaseMemObject(buffer_at(self, address));
    self->buffers[number_of(address)] = NULL;
    mutex_unlock(&self->lock);
}

static sard_status check_memory(const device *where, const void *address, size_t size,
                                sard_error *error) {
    opencl_device *self = (opencl_device *)where;
    TRY(opencl_enter(self, error));
    cl_mem memory = buffer_at(self, address);
    size_t capacity = 0;
    if (memory)
        opencl.clGetMemObjectInfo(memory, CL_MEM_SIZE, sizeof capacity, &capacity, NULL);
    mutex_unlock(&self->lock);
    if (offset_of(address) + size > capacity)
        return fail(error, SARD_INVALID_ARGUMENT,
                    "the %zu bytes at %p are not within a tensor in this OpenCL device's memory",
                    size, address);
    return SARD_OK;
}

/* Finds an address's buffer for a call that may block, and so must not hold the lock. */
static sard_status look_up(const device *where, const void *address, cl_mem *result,
                           sard_error *error) {
    opencl_device *self = (opencl_device *)where;
    TRY(opencl_enter(self, error));
    *result = buffer_at(self, address);
    mutex_unlock(&self->lock);
    if (address && !*result)
        return fail(error, SARD_INVALID_ARGUMENT, "%p is not memory of OpenCL device %d", address,
                    where->number);
    return SARD_OK;
}

static sard_status open_stream(const device *where, void *borrowed, stream **result,
                               sard_error *error) {
    opencl_device *self = (opencl_device *)where;
    if (borrowed)
        return fail(error, SARD_INVALID_ARGUMENT, "the OpenCL provider takes no stream of yours");
    TRY(opencl_enter(self, error));
    cl_int code;
    cl_command_queue queue = opencl.clCreateCommandQueue(self->context, self->id, 0, &code);
    mutex_unlock(&self->lock);
    TRY(opencl_check(code, "clCreateCommandQueue", error));
    opencl_stream *opened = memory_allocate(NULL, sizeof *opened);
    if (!opened) {
        opencl.clReleaseCommandQueue(queue);
        return fail_memory(error);
    }
    *opened = (opencl_stream){.base.owner = where, .queue = queue};
    *result = &opened->base;
    return SARD_OK;
}

static cl_command_queue queue_of(const stream *queue) {
    return ((const opencl_stream *)queue)->queue;
}

static sard_status wait_for(stream *queue, sard_error *error) {
    cl_mem none;
    TRY(look_up(queue->owner, NULL, &none, error));
    return opencl_check(opencl.clFinish(queue_of(queue)), "clFinish", error);
}

static void close_stream(stream *queue) {
    cl_mem none;
    if (look_up(queue->owner, NULL, &none, NULL) == SARD_OK) {
        opencl.clFinish(queue_of(queue));
        opencl.clReleaseCommandQueue(queue_of(queue));
    }
    memory_free(queue);
}

static sard_status upload(stream *queue, void *to, const void *from, size_t size,
                          sard_error *error) {
    cl_mem target;
    TRY(look_up(queue->owner, to, &target, error));
    return opencl_check(opencl.clEnqueueWriteBuffer(queue_of(queue), target, CL_TRUE, offset_of(to),
                                                    size, from, 0, NULL, NULL),
                        "clEnqueueWriteBuffer", error);
}

static sard_status download(stream *queue, void *to, const void *from, size_t size,
                            sard_error *error) {
    cl_mem source;
    TRY(look_up(queue->owner, from, &source, error));
    return opencl_check(opencl.clEnqueueReadBuffer(queue_of(queue), source, CL_TRUE,
                                                   offset_of(from), size, to, 0, NULL, NULL),
                        "clEnqueueReadBuffer", error);
}

static sard_status copy(stream *queue, void *to, const void *from, size_t size, sard_error *error) {
    cl_mem target, source;
    TRY(look_up(queue->owner, to, &target, error));
    TRY(look_up(queue->owner, from, &source, error));
    return opencl_check(opencl.clEnqueueCopyBuffer(queue_of(queue), source, target, offset_of(from),
                                                   offset_of(to), size, 0, NULL, NULL),
                        "clEnqueueCopyBuffer", error);
}

/* The caller holds the lock. The arguments are those of KERNEL in prelude.cl. */
static sard_status enqueue(const opencl_device *self, stream *queue, const gpu_launch *work,
                           sard_error *error) {
    cl_kernel kernel = self->kernels[work->kernel];
    cl_ulong offsets[MAX_POINTERS];
    for (cl_uint i = 0; i < MAX_POINTERS; i++) {
        cl_mem memory = buffer_at(self, work->pointers[i]);
        offsets[i] = memory ? offset_of(work->pointers[i]) : 0;
        TRY(opencl_check(opencl.clSetKernelArg(kernel, i, sizeof(cl_mem), &memory),
                         "clSetKernelArg", error));
    }
    cl_int result = opencl.clSetKernelArg(kernel, MAX_POINTERS, sizeof offsets, offsets);
    if (result == CL_SUCCESS)
        result =
            opencl.clSetKernelArg(kernel, MAX_POINTERS + 1, work->argument_size, work->arguments);
    TRY(opencl_check(result, "clSetKernelArg", error));
    size_t local = GROUP_SIZE, global = local * work->groups;
    return opencl_check(opencl.clEnqueueNDRangeKernel(queue_of(queue), kernel, 1, NULL, &global,
                                                      &local, 0, NULL, NULL),
                        "clEnqueueNDRangeKernel", error);
}

static sard_status launch(stream *queue, const gpu_launch *work, sard_error *error) {
    opencl_device *self = (opencl_device *)queue->owner;
    TRY(opencl_enter(self, error));
    sard_status status = enqueue(self, queue, work, error);
    mutex_unlock(&self->lock);
    if (status != SARD_OK)
        error_prefix(error, "kernel %s", gpu_kernels[work->kernel].symbol);
    return status;
}

void opencl_add_queue_functions(gpu_device *gpu) {
    gpu->base.allocate = allocate;
    gpu->base.release = release;
    gpu->base.check_memory = check_memory;
    gpu->base.open_stream = open_stream;
    gpu->base.close_stream = close_stream;
    gpu->base.upload = upload;
    gpu->base.download = download;
    gpu->base.copy = copy;
    gpu->base.wait = wait_for;
    gpu->launch = launch;
}
