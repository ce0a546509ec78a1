// A libcuda for tests, built against NVIDIA's own headers. It runs Sard's kernels, compiled for the
// host, and is stricter than a driver wherever a real one would go wrong only by chance:
//
// - A stream's work runs only when something waits for it.
// - The host cannot read device memory, and a kernel gets no other unless it is mapped.
// - New memory holds NaN, and an unmapped page follows it.
//
// A call that breaks a rule is noted as a violation, which fails the test.
#ifndef STAND_IN_H
#define STAND_IN_H

#include <cuda.h>

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

// Settings that tests change with stand_in_set, and counts that they read with stand_in_get.
long long &variable(const std::string &name);

// Notes a broken rule, and returns `result`.
CUresult violation(CUresult result, const std::string &text);

// Flips the bits of a result's first bytes that are set in the variable "flip:KIND".
void miscompute(const std::string &kind, void *result);

// What a function of the driver needs before it may run.
enum needs {
    NOTHING,
    INITIALIZED,
    CONTEXT,
    NO_CAPTURE
};

// Starts each exported function: takes the one lock, counts the call, checks its needs, and
// injects the failure that a test asked for. A function that only frees never fails.
struct entry {
    entry(const char *function, needs need, bool may_fail = true);
    std::lock_guard<std::recursive_mutex> lock;
    CUresult result = CUDA_SUCCESS;
};

#define ENTER(...)                                                                                 \
    entry call(__func__, __VA_ARGS__);                                                             \
    if (call.result != CUDA_SUCCESS)                                                               \
    return call.result

struct CUctx_st {
    int device;
    CUresult fault; // once work has failed, so does every wait
};

CUcontext current_context();

// memory.cpp: where the host keeps `size` bytes at a device address. After nullptr, a violation is
// noted.
char *reach(const void *address, size_t size);

// Works like `reach`, in the memory of any context.
char *reach_in(CUcontext context, const void *address, size_t size);

// Whether the address is in pinned memory that was allocated for kernels to use.
bool is_mapped(const void *address);

// streams.cpp
using work = std::function<CUresult()>;

// `kind` names the counter of such work that has run. The work takes "cost:KIND" microseconds of
// the stream's clock.
CUresult enqueue(CUstream stream, const std::string &kind, work task);

// Adds 1 to "ran:KIND", and "cost:KIND" to the clock. The host sleeps "delay:KIND" microseconds.
void spend(const std::string &kind);

// Counts the work as `enqueue` does, when it runs.
work counted(const std::string &kind, work task);

// Queues a kernel or a memset, or adds it to the stream's capture.
CUresult enqueue_node(CUstream stream, const CUgraphNode_st &node);

// Whether this thread is capturing, or obeys another thread's global capture. That is then spoilt.
bool spoil_capture();

// graphs.cpp
struct CUgraphNode_st {
    CUgraphNodeType type = CU_GRAPH_NODE_TYPE_KERNEL;
    CUDA_KERNEL_NODE_PARAMS kernel{};
    std::vector<char> parameters; // as they lie on the device
    std::function<CUresult(const char *parameters)> body;
    CUDA_MEMSET_NODE_PARAMS fill{};
    std::vector<work> children;
    CUgraphNode original = nullptr; // of a clone's node
    // What cuGraphKernelNodeGetParams points to.
    void *listed[5];
    size_t size;

    work to_work() const;
};

struct CUgraph_st {
    std::vector<std::unique_ptr<CUgraphNode_st>> nodes;
    bool is_spoilt = false;
};

// Queues a library's kernel, which finds its addresses in its parameters. These variables change
// how it holds them: "packs:KIND" passes one buffer, "scatters:KIND" adds bytes that differ from
// call to call, "hides:KIND" stores each address divided by 16, and "keeps:KIND" leaves them out.
// With "pages:KIND", it also holds which mebibyte its first address is in, and does nothing if that
// is wrong.
using addresses = std::vector<const void *>;
CUresult enqueue_library(CUstream stream, const std::string &kind, const addresses &given,
                         const std::function<CUresult(const addresses &)> &body);

// driver.cpp: checks a launch of one of Sard's kernels, and makes a node of it.
CUresult make_kernel_node(const CUDA_KERNEL_NODE_PARAMS &launch, CUgraphNode_st *node);

// kernels.cpp
struct CUfunc_st {
    const char *name;
    size_t argument_size;
    void (*run)(char *const *pointers, const void *arguments);
    unsigned most_shared_bytes = 48 << 10; // of dynamic shared memory
};

CUfunction find_kernel(const char *symbol);

// fibres.cpp: runs `body` as every thread of each thread block.
CUresult run_groups(unsigned groups, unsigned threads, unsigned shared_bytes,
                    const std::function<void()> &body);

#endif
