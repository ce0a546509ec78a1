/* Places in memory, and the allocators that give memory there to the caller. Sard's own allocators
 * last as long as the process, so a tensor may outlive the allocator's handle. */
#ifndef ONNXRUNTIME_ALLOCATORS_H
#define ONNXRUNTIME_ALLOCATORS_H

#include "onnxruntime/status.h"

#define VENDOR_NVIDIA 0x10de

struct OrtMemoryInfo {
    char name[64];
    OrtAllocatorType allocator_type;
    OrtMemType memory_type;
    OrtMemoryInfoDeviceType device_type;
    OrtDeviceMemoryType device_memory_type;
    uint32_t vendor;
    int number; /* of the device */
};

/* Whether the processor can follow an address there. */
static inline bool place_is_host(const OrtMemoryInfo *place) {
    return place->device_type == OrtMemoryInfoDeviceType_CPU ||
           place->device_memory_type == OrtDeviceMemoryType_HOST_ACCESSIBLE;
}

/* Sard's name for the provider whose memory that is: "cpu" or "cuda". */
OrtStatus *place_provider(const OrtMemoryInfo *place, const char **result);

/* The two differ only in the type that they report. */
OrtAllocator *host_allocator(bool is_arena);

/* The memory info of the default allocator. */
const OrtMemoryInfo *host_place(void);

/* Opens the device. */
OrtStatus *cuda_allocator(int number, OrtAllocator **result);

/* A terminated copy of `length` bytes, from the caller's allocator. */
OrtStatus *give_text(OrtAllocator *from, const char *data, size_t length, char **result);

/* AllocatorAlloc for memory that the library is about to write. */
OrtStatus *give_memory(OrtAllocator *from, size_t size, void **result);

#endif
