// Device memory, pinned memory, and copies between them.
#include "stand_in.h"
#include "system.h"

#include <cstring>
#include <map>
#include <set>

namespace {

const size_t ALIGNMENT = 256, PAGE = 1 << 16;

// The addresses that Sard sees are mapped without access. The bytes are in a second mapping, and
// end as near to its last page, which has no access either, as their alignment allows.
struct allocation {
    size_t size, mapped;
    char *mapping, *bytes;
    int device;
};

auto &allocations = *new std::map<uintptr_t, allocation>;
auto &pinned = *new std::map<uintptr_t, size_t>;
auto &mapped = *new std::set<uintptr_t>; // of those

size_t round_up(size_t size, size_t multiple) {
    return (size + multiple - 1) / multiple * multiple;
}

const std::pair<const uintptr_t, allocation> *allocation_with(uintptr_t address, size_t size) {
    auto after = allocations.upper_bound(address);
    if (after == allocations.begin())
        return nullptr;
    auto &found = *--after;
    return address + size <= found.first + found.second.size ? &found : nullptr;
}

const std::pair<const uintptr_t, size_t> *pinned_with(uintptr_t address, size_t size) {
    auto after = pinned.upper_bound(address);
    if (after == pinned.begin())
        return nullptr;
    auto &found = *--after;
    return address + size <= found.first + found.second ? &found : nullptr;
}

// From pageable memory a real copy waits for the stream, which defeats the staging.
CUresult enqueue_copy(CUstream stream, CUdeviceptr device, void *host, size_t size,
                      bool is_upload) {
    return enqueue(stream, is_upload ? "upload" : "download", [=] {
        if (!pinned_with(uintptr_t(host), size))
            return violation(CUDA_ERROR_INVALID_VALUE, "a copy with memory that is not pinned");
        char *bytes = reach(reinterpret_cast<void *>(device), size);
        if (!bytes)
            return CUDA_ERROR_ILLEGAL_ADDRESS;
        memcpy(is_upload ? bytes : host, is_upload ? host : bytes, size);
        return CUDA_SUCCESS;
    });
}

} // namespace

char *reach(const void *address, size_t size) {
    return reach_in(current_context(), address, size);
}

bool is_mapped(const void *address) {
    auto found = pinned_with(uintptr_t(address), 1);
    return found && mapped.count(found->first);
}

char *reach_in(CUcontext context, const void *address, size_t size) {
    auto found = allocation_with(uintptr_t(address), size);
    if (found && found->second.device == context->device)
        return found->second.bytes + (uintptr_t(address) - found->first);
    violation(CUDA_ERROR_ILLEGAL_ADDRESS, "an address outside the device's memory");
    return nullptr;
}

extern "C" {

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice) {
    ENTER(INITIALIZED);
    *bytes = size_t(variable("memory"));
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t *available, size_t *total) {
    ENTER(CONTEXT);
    *total = size_t(variable("memory"));
    *available = size_t(std::max(0LL, variable("memory") - variable("live:bytes")));
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
    ENTER(NO_CAPTURE);
    if (size == 0)
        return violation(CUDA_ERROR_INVALID_VALUE, "an allocation of 0 bytes");
    if (variable("live:bytes") + double(size) > double(variable("memory")))
        return CUDA_ERROR_OUT_OF_MEMORY;
    size_t usable = round_up(size, PAGE);
    allocation made = {size, usable + PAGE, map_without_access(usable + PAGE)};
    allow_access(made.mapping, usable);
    made.bytes = made.mapping + usable - round_up(size, ALIGNMENT);
    made.device = current_context()->device;
    memset(made.bytes, 0xff, round_up(size, ALIGNMENT));
    *address = uintptr_t(map_without_access(made.mapped));
    allocations[*address] = made;
    variable("live:bytes") += (long long)size;
    return CUDA_SUCCESS;
}

// The address stays reserved, so work that outlives its memory is always noticed.
CUresult cuMemFree(CUdeviceptr address) {
    ENTER(NO_CAPTURE, false);
    auto found = allocations.find(address);
    if (found == allocations.end())
        return violation(CUDA_ERROR_INVALID_VALUE, "cuMemFree of what is not allocated");
    const allocation &freed = found->second;
    for (size_t i = freed.size; i < round_up(freed.size, ALIGNMENT); i++)
        if (freed.bytes[i] != char(0xff)) {
            violation(CUDA_SUCCESS, "a write past the end of an allocation");
            break;
        }
    variable("live:bytes") -= (long long)freed.size;
    unmap(freed.mapping, freed.mapped);
    allocations.erase(found);
    return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **address, size_t size, unsigned flags) {
    ENTER(NO_CAPTURE);
    *address = operator new(round_up(size, ALIGNMENT), std::align_val_t(ALIGNMENT));
    pinned[uintptr_t(*address)] = size;
    if (flags & CU_MEMHOSTALLOC_DEVICEMAP)
        mapped.insert(uintptr_t(*address));
    return CUDA_SUCCESS;
}

CUresult cuMemHostRegister(void *address, size_t size, unsigned) {
    ENTER(NO_CAPTURE);
    pinned[uintptr_t(address)] = size;
    return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *address) {
    ENTER(NO_CAPTURE, false);
    return pinned.erase(uintptr_t(address)) ? CUDA_SUCCESS : CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
}

CUresult cuMemFreeHost(void *address) {
    ENTER(NO_CAPTURE, false);
    if (!pinned.erase(uintptr_t(address)))
        return violation(CUDA_ERROR_INVALID_VALUE, "cuMemFreeHost of what is not pinned");
    mapped.erase(uintptr_t(address));
    operator delete(address, std::align_val_t(ALIGNMENT));
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr address) {
    ENTER(INITIALIZED);
    auto found = allocation_with(address, 1);
    if (attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE && (found || pinned_with(address, 1))) {
        *static_cast<unsigned *>(value) = found ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
        return CUDA_SUCCESS;
    }
    if (!found || attribute != CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
        return CUDA_ERROR_INVALID_VALUE;
    *static_cast<int *>(value) = found->second.device;
    return CUDA_SUCCESS;
}

// An address that the driver does not know gets zeros, and is no error.
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **values,
                                CUdeviceptr address) {
    ENTER(CONTEXT);
    unsigned type = 0;
    std::pair<uintptr_t, size_t> range;
    if (auto found = allocation_with(address, 1)) {
        type = CU_MEMORYTYPE_DEVICE;
        range = {found->first, found->second.size};
    } else if (auto on_host = pinned_with(address, 1)) {
        type = CU_MEMORYTYPE_HOST;
        range = *on_host;
    }
    for (unsigned i = 0; i < count; i++) {
        if (attributes[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
            *static_cast<unsigned *>(values[i]) = type;
        else if (attributes[i] == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR)
            *static_cast<CUdeviceptr *>(values[i]) = range.first;
        else if (attributes[i] == CU_POINTER_ATTRIBUTE_RANGE_SIZE)
            *static_cast<size_t *>(values[i]) = range.second;
        else
            return violation(CUDA_ERROR_INVALID_VALUE, "an attribute that the stand-in lacks");
    }
    return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
    ENTER(CONTEXT);
    if (to < from + size && from < to + size)
        return violation(CUDA_ERROR_INVALID_VALUE, "a copy between ranges that overlap");
    return enqueue(stream, "device_copy", [=] {
        char *target = reach(reinterpret_cast<void *>(to), size);
        const char *source = reach(reinterpret_cast<void *>(from), size);
        if (!target || !source)
            return CUDA_ERROR_ILLEGAL_ADDRESS;
        memcpy(target, source, size);
        return CUDA_SUCCESS;
    });
}

// The variable "isolated" makes cards that cannot reach each other.
CUresult cuDeviceCanAccessPeer(int *can_access, CUdevice device, CUdevice peer) {
    ENTER(INITIALIZED);
    *can_access = device != peer && !variable("isolated");
    return CUDA_SUCCESS;
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
    ENTER(CONTEXT);
    if (flags != 0 || peer == current_context() || variable("isolated"))
        return violation(CUDA_ERROR_PEER_ACCESS_UNSUPPORTED, "access to what is no peer");
    return variable("peer access:" + std::to_string(current_context()->device))++
               ? CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED
               : CUDA_SUCCESS;
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                           CUcontext from_context, size_t size, CUstream stream) {
    ENTER(CONTEXT);
    return enqueue(stream, "peer_copy", [=] {
        char *target = reach_in(to_context, reinterpret_cast<void *>(to), size);
        const char *source = reach_in(from_context, reinterpret_cast<void *>(from), size);
        if (!target || !source)
            return CUDA_ERROR_ILLEGAL_ADDRESS;
        memcpy(target, source, size);
        return CUDA_SUCCESS;
    });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
    ENTER(CONTEXT);
    return enqueue_copy(stream, to, const_cast<void *>(from), size, true);
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream) {
    ENTER(CONTEXT);
    return enqueue_copy(stream, from, to, size, false);
}
}
