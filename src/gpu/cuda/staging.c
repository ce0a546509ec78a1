/* Copies between the host and the card, which pass through pinned blocks unless the host's memory
 * is pinned itself. */
#include "base/checked.h"
#include "gpu/cuda/cuda_device.h"

#include <string.h>

#define BLOCK_SIZE ((size_t)1 << 20)
/* Staging less than this is quicker than asking whether the memory is pinned. */
#define LEAST_DIRECT_SIZE ((size_t)64 << 10)

/* Whether the bytes lie within one pinned allocation, and are enough to be copied directly. For
 * memory that it does not know, the driver gives zeros and no error. */
static bool can_copy_directly(CUcontext context, const void *host, size_t size) {
    unsigned type = 0;
    CUdeviceptr start = 0, address = cuda_address(host);
    size_t length = 0;
    CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                   CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                   CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    void *values[] = {&type, &start, &length};
    return size >= LEAST_DIRECT_SIZE &&
           CUDA_CALL(context, NULL, cuPointerGetAttributes, COUNT_OF(names), names, values,
                     address) == SARD_OK &&
           type == CU_MEMORYTYPE_HOST && address >= start && address + size <= start + length;
}

sard_status cuda_staging_open(cuda_stream *self, sard_error *error) {
    cuda_staging *staging = &self->staging;
    CUcontext context = cuda_device_of(&self->base)->context;
    if (staging->memory)
        return SARD_OK;
    for (int i = 0; i < 2; i++) {
        CUevent created;
        if (staging->done[i])
            continue;
        TRY(CUDA_CALL(context, error, cuEventCreate, &created, CU_EVENT_DISABLE_TIMING));
        staging->done[i] = created;
    }
    void *memory;
    TRY(CUDA_CALL(context, error, cuMemHostAlloc, &memory, 2 * BLOCK_SIZE + sizeof(fault_report),
                  CU_MEMHOSTALLOC_DEVICEMAP));
    staging->memory = memory;
    /* With unified addressing, a kernel finds pinned memory at the host's address. */
    self->base.report = memset(staging->memory + 2 * BLOCK_SIZE, 0, sizeof(fault_report));
    return SARD_OK;
}

void cuda_staging_destroy(cuda_staging *staging, CUcontext context) {
    for (int i = 0; i < 2; i++)
        if (staging->done[i])
            CUDA_CALL(context, NULL, cuEventDestroy_v2, staging->done[i]);
    if (staging->memory)
        CUDA_CALL(context, NULL, cuMemFreeHost, staging->memory);
}

sard_status cuda_upload(stream *queue, void *to, const void *from, size_t size, sard_error *error) {
    cuda_stream *self = (cuda_stream *)queue;
    cuda_staging *staging = &self->staging;
    CUcontext context = cuda_device_of(queue)->context;
    if (can_copy_directly(context, from, size)) {
        TRY(CUDA_CALL(context, error, cuMemcpyHtoDAsync_v2, cuda_address(to), from, size,
                      self->running));
        return queue->owner->wait(queue, error); /* the caller may change `from` after this */
    }
    TRY(cuda_staging_open(self, error));
    for (size_t done = 0, piece; done < size; done += piece) {
        if (staging->used == BLOCK_SIZE) {
            TRY(CUDA_CALL(context, error, cuEventRecord, staging->done[staging->block],
                          self->running));
            TRY(CUDA_CALL(context, error, cuEventSynchronize, staging->done[!staging->block]));
            staging->block = !staging->block;
            staging->used = 0;
        }
        piece = min_i64(size - done, BLOCK_SIZE - staging->used);
        char *pinned = staging->memory + staging->block * BLOCK_SIZE + staging->used;
        memcpy(pinned, (const char *)from + done, piece);
        staging->used += (size_t)round_up((int64_t)piece, DEVICE_ALIGNMENT);
        TRY(CUDA_CALL(context, error, cuMemcpyHtoDAsync_v2, cuda_address(to) + done, pinned, piece,
                      self->running));
    }
    return SARD_OK;
}

/* The stream's order keeps a download from overwriting what an upload has yet to read. */
static sard_status download_pieces(cuda_stream *self, char *to, CUdeviceptr from, size_t size,
                                   sard_error *error) {
    cuda_staging *staging = &self->staging;
    CUcontext context = cuda_device_of(&self->base)->context;
    size_t pieces = (size_t)divide_up((int64_t)size, BLOCK_SIZE);
    for (size_t i = 0; i <= pieces; i++) {
        if (i < pieces) {
            TRY(CUDA_CALL(context, error, cuMemcpyDtoHAsync_v2,
                          staging->memory + i % 2 * BLOCK_SIZE, from + i * BLOCK_SIZE,
                          min_i64(size - i * BLOCK_SIZE, BLOCK_SIZE), self->running));
            TRY(CUDA_CALL(context, error, cuEventRecord, staging->done[i % 2], self->running));
        }
        if (i > 0) {
            size_t arrived = i - 1;
            TRY(CUDA_CALL(context, error, cuEventSynchronize, staging->done[arrived % 2]));
            memcpy(to + arrived * BLOCK_SIZE, staging->memory + arrived % 2 * BLOCK_SIZE,
                   min_i64(size - arrived * BLOCK_SIZE, BLOCK_SIZE));
        }
    }
    return SARD_OK;
}

sard_status cuda_download(stream *queue, void *to, const void *from, size_t size,
                          sard_error *error) {
    cuda_stream *self = (cuda_stream *)queue;
    CUcontext context = cuda_device_of(queue)->context;
    if (can_copy_directly(context, to, size)) {
        TRY(CUDA_CALL(context, error, cuMemcpyDtoHAsync_v2, to, cuda_address(from), size,
                      self->running));
        return queue->owner->wait(queue, error);
    }
    TRY(cuda_staging_open(self, error));
    sard_status status = download_pieces(self, to, cuda_address(from), size, error);
    if (status == SARD_OK)
        self->staging.used = 0;
    else
        queue->owner->wait(queue, NULL); /* a copy into the blocks may still be running */
    return status;
}
