/* A library's launches, recorded once while a model loads, and later moved to a run's addresses.
 *
 * The kernels' parameters are opaque, so the addresses in them are found as a linker's relocations
 * would be: the call is captured again with each operand moved by a distance of its own, and the
 * words that moved by that distance belong to that operand. If the move changes anything else, the
 * call is refused. A third capture, at the first addresses, shows which bytes change anyway, such
 * as padding. */
#include "gpu/cuda/graph.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_LAUNCHES = 8,
    MAX_PARAMETERS = 96,
    MAX_BYTES = 4096,
    MAX_WORDS = MAX_BYTES / sizeof(uint64_t),
    ADDRESSES = MAX_POINTERS + 1, /* the last is the workspace */
    CAPTURES = 3
};

_Static_assert((ADDRESSES + 1) * DEVICE_ALIGNMENT <= RECORDING_SLACK, "the moves must fit");

/* No address in a kernel's parameters lies further than this from its operand. */
#define MAX_REACH (INT64_C(1) << 35)

typedef struct recorded_node {
    CUgraphNode handle;
    CUgraphNodeType type;
    CUDA_KERNEL_NODE_PARAMS kernel;
    /* A kernel's parameters as they lie on the device, or a CUDA_MEMSET_NODE_PARAMS. */
    uint64_t words[MAX_WORDS];
    size_t size;
    uint16_t offsets[MAX_PARAMETERS];
    int parameter_count;
    uint8_t owners[MAX_WORDS]; /* of each word: 0, or 1 plus the number of its address */
} recorded_node;

struct gpu_recording {
    CUgraph graph;
    uint64_t addresses[ADDRESSES];
    size_t node_count;
    recorded_node nodes[];
};

#define CALL(function, ...) TRY(libcuda_check(libcuda.function(__VA_ARGS__), #function, error))
#define refuse(reason) fail(error, SARD_UNSUPPORTED, reason)

static uint64_t address_of(const gpu_matmul *work, int number) {
    return (uintptr_t)(number < MAX_POINTERS ? work->pointers[number] : work->workspace);
}

/* Reading a capture -------------------------------------------------------------------------- */

static sard_status read_packed_parameters(recorded_node *node, sard_error *error) {
    const void *bytes = NULL;
    for (void **extra = node->kernel.extra; extra && *extra; extra += 2) {
        if ((uintptr_t)extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT)
            bytes = extra[1];
        else if ((uintptr_t)extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT)
            node->size = *(const size_t *)extra[1];
        else
            return refuse("a kernel has an unknown launch option");
    }
    if (!bytes || node->size > MAX_BYTES)
        return refuse("a kernel's parameters are missing or too large");
    memcpy(node->words, bytes, node->size);
    return SARD_OK;
}

/* The driver answers CUDA_ERROR_INVALID_VALUE for the index after the last parameter. */
static sard_status read_listed_parameters(recorded_node *node, sard_error *error) {
    if (!libcuda.cuFuncGetParamInfo)
        return refuse("the driver is older than CUDA 12.4");
    for (size_t i = 0;; i++) {
        size_t offset, size;
        CUresult result = libcuda.cuFuncGetParamInfo(node->kernel.func, i, &offset, &size);
        if (result == CUDA_ERROR_INVALID_VALUE)
            return i > 0 ? SARD_OK : refuse("the driver does not know a kernel's parameters");
        TRY(libcuda_check(result, "cuFuncGetParamInfo", error));
        if (i == MAX_PARAMETERS || offset + size > MAX_BYTES)
            return refuse("a kernel's parameters are too large");
        memcpy((char *)node->words + offset, node->kernel.kernelParams[i], size);
        node->offsets[node->parameter_count++] = (uint16_t)offset;
        node->size = offset + size;
    }
}

static sard_status read_node(recorded_node *node, sard_error *error) {
    CALL(cuGraphNodeGetType, node->handle, &node->type);
    if (node->type == CU_GRAPH_NODE_TYPE_MEMSET) {
        CUDA_MEMSET_NODE_PARAMS fill;
        CALL(cuGraphMemsetNodeGetParams, node->handle, &fill);
        node->size = sizeof fill;
        memcpy(node->words, &fill, sizeof fill);
        return SARD_OK;
    }
    if (node->type != CU_GRAPH_NODE_TYPE_KERNEL)
        return refuse("it does more than launch kernels and fill memory");
    CALL(cuGraphKernelNodeGetParams_v2, node->handle, &node->kernel);
    if (!node->kernel.func)
        return refuse("a kernel has no function");
    return node->kernel.kernelParams ? read_listed_parameters(node, error)
                                     : read_packed_parameters(node, error);
}

static sard_status read_graph(CUgraph graph, gpu_recording **result, sard_error *error) {
    size_t count = 0;
    CUgraphNode handles[MAX_LAUNCHES];
    CALL(cuGraphGetNodes, graph, NULL, &count);
    if (count == 0 || count > MAX_LAUNCHES)
        return refuse("it has no launches, or too many");
    CALL(cuGraphGetNodes, graph, handles, &count);
    gpu_recording *made = *result = calloc(1, sizeof *made + count * sizeof(recorded_node));
    if (!made)
        return fail(error, SARD_OUT_OF_MEMORY, "out of memory");
    made->graph = graph;
    made->node_count = count;
    for (size_t i = 0; i < count; i++) {
        made->nodes[i].handle = handles[i];
        TRY(read_node(&made->nodes[i], error));
    }
    return SARD_OK;
}

/* The operands get the least alignment that a run may give them. The caller destroys `*result`,
 * also after a failure. */
static sard_status capture(cuda_stream *self, const gpu_tactic *tactic, gpu_matmul work,
                           bool is_moved, gpu_recording **result, sard_error *error) {
    size_t step = is_moved ? DEVICE_ALIGNMENT : 0;
    for (size_t i = 0; i < MAX_POINTERS; i++)
        if (work.pointers[i])
            work.pointers[i] = (char *)work.pointers[i] + LIBRARY_ALIGNMENT + (i + 1) * step;
    work.workspace = (char *)work.workspace + ADDRESSES * step;
    CUgraph graph;
    TRY(cuda_capture(self, tactic, &work, &graph, error));
    libcuda_enter(cuda_device_of(&self->base)->context);
    sard_status status = read_graph(graph, result, error);
    if (!*result)
        libcuda.cuGraphDestroy(graph);
    libcuda_exit();
    for (int i = 0; *result && i < ADDRESSES; i++)
        (*result)->addresses[i] = address_of(&work, i);
    return status;
}

/* Finding the addresses ---------------------------------------------------------------------- */

static bool is_same_launch(const recorded_node *a, const recorded_node *b) {
    return a->type == b->type && a->size == b->size &&
           memcmp(&a->kernel, &b->kernel,
                  offsetof(CUDA_KERNEL_NODE_PARAMS, sharedMemBytes) + sizeof(unsigned)) == 0;
}

static int find_owner(gpu_recording *const *captures, uint64_t word, uint64_t moved_word) {
    for (int i = 0; i < ADDRESSES; i++) {
        uint64_t address = captures[0]->addresses[i];
        if (address && moved_word - word == captures[1]->addresses[i] - address &&
            word - address + MAX_REACH < 2 * MAX_REACH)
            return i + 1;
    }
    return 0;
}

/* Whether a byte changed in the move, and changed back with the addresses. */
static bool follows_addresses(uint64_t word, uint64_t moved, uint64_t again) {
    for (int shift = 0; shift < 64; shift += 8)
        if ((uint8_t)((word ^ moved) >> shift) != 0 && (uint8_t)((word ^ again) >> shift) == 0)
            return true;
    return false;
}

/* The result and both factors must be found. Sard's second pass holds the result's address but not
 * the first factor's, so it cannot vouch for a library that keeps its addresses elsewhere. */
static sard_status find_addresses(gpu_recording *const *captures, sard_error *error) {
    size_t count = captures[0]->node_count;
    if (captures[1]->node_count != count || captures[2]->node_count != count)
        return refuse("its launches differ from call to call");
    bool is_held[1 + ADDRESSES] = {0}; /* by owner */
    for (size_t n = 0; n < count; n++) {
        recorded_node *node = &captures[0]->nodes[n];
        const recorded_node *moved = &captures[1]->nodes[n], *again = &captures[2]->nodes[n];
        if (!is_same_launch(node, moved) || !is_same_launch(node, again))
            return refuse("its launches differ from call to call");
        for (size_t i = 0; i < MAX_WORDS; i++) {
            node->owners[i] = (uint8_t)find_owner(captures, node->words[i], moved->words[i]);
            is_held[node->owners[i]] = true;
            if (!node->owners[i] &&
                follows_addresses(node->words[i], moved->words[i], again->words[i]))
                return refuse("its kernels hold addresses in an unknown form");
        }
    }
    for (int i = 0; i < FIRST_OPERAND; i++)
        if (!is_held[1 + i])
            return refuse("its kernels do not hold the addresses of the result and the factors");
    return SARD_OK;
}

sard_status cuda_record(stream *queue, const gpu_tactic *tactic, const gpu_matmul *work,
                        gpu_recording **result, sard_error *error) {
    gpu_recording *captures[CAPTURES] = {0};
    sard_status status = SARD_OK;
    for (int i = 0; status == SARD_OK && i < CAPTURES; i++)
        status = capture((cuda_stream *)queue, tactic, *work, i == 1, &captures[i], error);
    if (status == SARD_OK)
        status = find_addresses(captures, error);
    for (int i = status == SARD_OK; i < CAPTURES && captures[i]; i++)
        cuda_destroy_recording((const gpu_device *)queue->owner, captures[i]);
    if (status == SARD_OK)
        *result = captures[0];
    return status;
}

void cuda_destroy_recording(const gpu_device *gpu, gpu_recording *recording) {
    CUDA_CALL(((const cuda_device *)gpu)->context, NULL, cuGraphDestroy, recording->graph);
    free(recording);
}

/* Moving it ---------------------------------------------------------------------------------- */

static sard_status relocate_node(const gpu_recording *recording, const recorded_node *node,
                                 const gpu_matmul *work, CUgraph clone, sard_error *error) {
    uint64_t words[MAX_WORDS];
    for (size_t i = 0; i < MAX_WORDS; i++) {
        int owner = node->owners[i] - 1;
        words[i] = node->words[i] +
                   (owner < 0 ? 0 : address_of(work, owner) - recording->addresses[owner]);
    }
    CUgraphNode target;
    CALL(cuGraphNodeFindInClone, &target, node->handle, clone);
    if (node->type == CU_GRAPH_NODE_TYPE_MEMSET) {
        CUDA_MEMSET_NODE_PARAMS fill;
        memcpy(&fill, words, sizeof fill);
        CALL(cuGraphMemsetNodeSetParams, target, &fill);
        return SARD_OK;
    }
    size_t size = node->size;
    void *listed[MAX_PARAMETERS];
    void *packed[] = {(void *)(uintptr_t)CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT, words,
                      (void *)(uintptr_t)CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT, &size, NULL};
    for (int i = 0; i < node->parameter_count; i++)
        listed[i] = (char *)words + node->offsets[i];
    CUDA_KERNEL_NODE_PARAMS kernel = node->kernel;
    kernel.kernelParams = node->parameter_count > 0 ? listed : NULL;
    kernel.extra = node->parameter_count > 0 ? NULL : packed;
    CALL(cuGraphKernelNodeSetParams_v2, target, &kernel);
    return SARD_OK;
}

/* A clone keeps the kernels' attributes, such as their clusters. Graphs are not thread-safe, and
 * all contexts of a model share its recordings. */
sard_status cuda_relocate(cuda_device *card, const gpu_recording *recording, const gpu_matmul *work,
                          CUgraph *result, sard_error *error) {
    mutex_lock(&card->lock);
    libcuda_enter(card->context);
    sard_status status =
        libcuda_check(libcuda.cuGraphClone(result, recording->graph), "cuGraphClone", error);
    for (size_t i = 0; status == SARD_OK && i < recording->node_count; i++)
        if ((status = relocate_node(recording, &recording->nodes[i], work, *result, error)) !=
            SARD_OK)
            libcuda.cuGraphDestroy(*result);
    libcuda_exit();
    mutex_unlock(&card->lock);
    return status;
}
