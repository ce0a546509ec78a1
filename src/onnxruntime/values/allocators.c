#include "onnxruntime/values/allocators.h"

#include "base/device.h"
#include "base/os/lock.h"
#include "onnxruntime/pairs.h"
#include "session/providers.h"

#include <stdio.h>
#include <string.h>

/* Memory info ------------------------------------------------------------------------------ */

static OrtStatus *give_place(const char *name, OrtMemoryInfo place, OrtMemoryInfo **result) {
    if (strlen(name) >= sizeof place.name)
        return status_invalid("the name of a memory info has at most %zu bytes, not %zu",
                              sizeof place.name - 1, strlen(name));
    snprintf(place.name, sizeof place.name, "%s", name);
    if (!(*result = memory_allocate(NULL, sizeof place)))
        return status_memory();
    **result = place;
    return NULL;
}

OrtStatus *CreateMemoryInfo(const char *name, OrtAllocatorType allocator_type, int number,
                            OrtMemType memory_type, OrtMemoryInfo **result) {
    NEED(name, result);
    OrtMemoryInfo place = {.allocator_type = allocator_type, .memory_type = memory_type};
    if (strcmp(name, "Cpu") == 0)
        return give_place(name, place, result);
    if (strcmp(name, "CudaPinned") == 0)
        place.device_memory_type = OrtDeviceMemoryType_HOST_ACCESSIBLE;
    else if (strcmp(name, "Cuda") != 0)
        return status_invalid("Sard's memory is Cpu, Cuda or CudaPinned, not '%s'", name);
    place.device_type = OrtMemoryInfoDeviceType_GPU;
    place.vendor = VENDOR_NVIDIA;
    place.number = number;
    return give_place(name, place, result);
}

OrtStatus *CreateCpuMemoryInfo(OrtAllocatorType allocator_type, OrtMemType memory_type,
                               OrtMemoryInfo **result) {
    return CreateMemoryInfo("Cpu", allocator_type, 0, memory_type, result);
}

OrtStatus *CreateMemoryInfo_V2(const char *name, OrtMemoryInfoDeviceType device_type,
                               uint32_t vendor, int32_t number,
                               OrtDeviceMemoryType device_memory_type, size_t alignment,
                               OrtAllocatorType allocator_type, OrtMemoryInfo **result) {
    NEED(name, result);
    if (alignment > MEMORY_ALIGNMENT)
        return status_format(ORT_NOT_IMPLEMENTED, "Sard aligns memory to %d bytes, not to %zu",
                             MEMORY_ALIGNMENT, alignment);
    OrtMemoryInfo place = {.allocator_type = allocator_type,
                           .device_type = device_type,
                           .device_memory_type = device_memory_type,
                           .vendor = vendor,
                           .number = number};
    return give_place(name, place, result);
}

void ReleaseMemoryInfo(OrtMemoryInfo *place) {
    memory_free(place);
}

OrtStatus *CompareMemoryInfo(const OrtMemoryInfo *a, const OrtMemoryInfo *b, int *result) {
    NEED(a, b, result);
    bool is_same = strcmp(a->name, b->name) == 0 && a->allocator_type == b->allocator_type &&
                   a->memory_type == b->memory_type && a->device_type == b->device_type &&
                   a->device_memory_type == b->device_memory_type && a->vendor == b->vendor &&
                   a->number == b->number;
    *result = is_same ? 0 : -1;
    return NULL;
}

OrtStatus *MemoryInfoGetName(const OrtMemoryInfo *place, const char **result) {
    NEED(place, result);
    *result = place->name;
    return NULL;
}

OrtStatus *MemoryInfoGetId(const OrtMemoryInfo *place, int *result) {
    NEED(place, result);
    *result = place->number;
    return NULL;
}

OrtStatus *MemoryInfoGetMemType(const OrtMemoryInfo *place, OrtMemType *result) {
    NEED(place, result);
    *result = place->memory_type;
    return NULL;
}

OrtStatus *MemoryInfoGetType(const OrtMemoryInfo *place, OrtAllocatorType *result) {
    NEED(place, result);
    *result = place->allocator_type;
    return NULL;
}

void MemoryInfoGetDeviceType(const OrtMemoryInfo *place, OrtMemoryInfoDeviceType *result) {
    if (place && result)
        *result = place->device_type;
}

OrtDeviceMemoryType MemoryInfoGetDeviceMemType(const OrtMemoryInfo *place) {
    return place ? place->device_memory_type : OrtDeviceMemoryType_DEFAULT;
}

uint32_t MemoryInfoGetVendorId(const OrtMemoryInfo *place) {
    return place ? place->vendor : 0;
}

OrtStatus *place_provider(const OrtMemoryInfo *place, const char **result) {
    *result = place_is_host(place) ? "cpu" : "cuda";
    if (!place_is_host(place) &&
        (place->device_type != OrtMemoryInfoDeviceType_GPU || place->vendor != VENDOR_NVIDIA))
        return status_invalid("the memory '%s' is neither the host's nor a CUDA device's",
                              place->name);
    return NULL;
}

/* Allocators ------------------------------------------------------------------------------- */

enum {
    MOST_DEVICES = 64,
    VERSION_WITH_STATISTICS = 23
};

typedef struct own_allocator {
    OrtAllocator functions;
    OrtMemoryInfo place;
    const device *where; /* NULL for the host */
} own_allocator;

/* Blocks this large are mostly key-value caches, which their program clears at once. */
#define LEAST_FILLED_BLOCK ((size_t)4 << 20)

static void *allocate_on_host(size_t size) {
    if (size < LEAST_FILLED_BLOCK)
        return memory_allocate(NULL, size);
    void *block = memory_allocate_lasting(NULL, size);
    if (block)
        memory_expect_filling(block);
    return block;
}

static void *own_allocate(OrtAllocator *self, size_t size) {
    const device *where = ((own_allocator *)self)->where;
    void *block;
    if (size == 0)
        return NULL;
    if (!where)
        return allocate_on_host(size);
    return where->allocate(where, size, &block, NULL) == SARD_OK ? block : NULL;
}

/* A run has ended on the device when it returns, so no queued work uses the block. */
static void own_free(OrtAllocator *self, void *block) {
    const device *where = ((own_allocator *)self)->where;
    if (!where)
        memory_free(block);
    else if (block)
        where->release(where, block);
}

static const OrtMemoryInfo *own_place(const OrtAllocator *self) {
    return &((const own_allocator *)self)->place;
}

static OrtStatus *no_statistics(const OrtAllocator *self, OrtKeyValuePairs **result) {
    (void)self;
    return pairs_give(&(OrtKeyValuePairs){0}, result);
}

#define OWN_FUNCTIONS                                                                              \
    {                                                                                              \
        .version = VERSION_WITH_STATISTICS, .Alloc = own_allocate, .Free = own_free,               \
        .Info = own_place, .Reserve = own_allocate, .GetStats = no_statistics                      \
    }

OrtAllocator *host_allocator(bool is_arena) {
    static own_allocator allocators[] = {
        {.functions = OWN_FUNCTIONS, .place = {.name = "Cpu"}},
        {.functions = OWN_FUNCTIONS, .place = {.name = "Cpu", .allocator_type = OrtArenaAllocator}},
    };
    return &allocators[is_arena].functions;
}

const OrtMemoryInfo *host_place(void) {
    return own_place(host_allocator(false));
}

OrtStatus *cuda_allocator(int number, OrtAllocator **result) {
    static own_allocator allocators[MOST_DEVICES];
    static mutex guard = MUTEX_INITIALIZER;
    if (number < 0 || number >= MOST_DEVICES)
        return status_invalid("the number of a device is from 0 to %d, not %d", MOST_DEVICES - 1,
                              number);
    const device *where;
    sard_error error;
    if (providers_open_device(PROVIDER_CUDA, number, &where, &error) != SARD_OK)
        return status_format(ORT_EP_FAIL, "cuda:%d is not available: %s", number, error.message);
    mutex_lock(&guard);
    if (!allocators[number].where)
        allocators[number] = (own_allocator){.functions = OWN_FUNCTIONS,
                                             .place = {.name = "Cuda",
                                                       .allocator_type = OrtArenaAllocator,
                                                       .device_type = OrtMemoryInfoDeviceType_GPU,
                                                       .vendor = VENDOR_NVIDIA,
                                                       .number = number},
                                             .where = where};
    mutex_unlock(&guard);
    *result = &allocators[number].functions;
    return NULL;
}

OrtStatus *GetAllocatorWithDefaultOptions(OrtAllocator **result) {
    NEED(result);
    *result = host_allocator(false);
    return NULL;
}

void ReleaseAllocator(OrtAllocator *handle) {
    (void)handle;
}

OrtStatus *AllocatorAlloc(OrtAllocator *from, size_t size, void **result) {
    NEED(from, result);
    *result = from->Alloc(from, size);
    if (!*result && size > 0)
        return status_format(ORT_FAIL, "out of memory: the allocator refused %zu bytes", size);
    return NULL;
}

OrtStatus *AllocatorFree(OrtAllocator *from, void *block) {
    NEED(from);
    from->Free(from, block);
    return NULL;
}

OrtStatus *AllocatorGetInfo(const OrtAllocator *from, const OrtMemoryInfo **result) {
    NEED(from, result);
    *result = from->Info ? from->Info(from) : NULL;
    return *result ? NULL : status_invalid("the allocator has no memory info");
}

OrtStatus *AllocatorGetStats(const OrtAllocator *from, OrtKeyValuePairs **result) {
    NEED(from, result);
    bool has_them = from->version >= VERSION_WITH_STATISTICS && from->GetStats;
    return (has_them ? from->GetStats : no_statistics)(from, result);
}

OrtStatus *give_memory(OrtAllocator *from, size_t size, void **result) {
    const OrtMemoryInfo *place = from->Info ? from->Info(from) : NULL;
    if (place && !place_is_host(place))
        return status_invalid("this result needs an allocator for the host, not for '%s'",
                              place->name);
    return AllocatorAlloc(from, size, result);
}

OrtStatus *give_text(OrtAllocator *from, const char *data, size_t length, char **result) {
    void *block;
    CHECK(give_memory(from, length + 1, &block));
    *result = memcpy(block, data, length);
    (*result)[length] = '\0';
    return NULL;
}
