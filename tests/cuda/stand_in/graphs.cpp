// Graphs. Their nodes run in the order of their making, so each must depend on the one before.
#include "stand_in.h"

#include "gpu/kernels/arguments.h"

#include <cstring>
#include <map>

struct CUgraphExec_st {
    std::vector<work> tasks;
};

namespace {

// Every kernel has two parameters, and this is the size of the first.
const size_t POINTER_BYTES = MAX_POINTERS * sizeof(void *);
const size_t LIBRARY_WORDS = 16;

std::vector<work> tasks_of(CUgraph graph) {
    std::vector<work> tasks;
    for (auto &node : graph->nodes)
        tasks.push_back(node->to_work());
    return tasks;
}

CUresult run_all(const std::vector<work> &tasks) {
    for (const work &task : tasks)
        if (CUresult result = task(); result != CUDA_SUCCESS)
            return result;
    return CUDA_SUCCESS;
}

CUresult append(CUgraphNode *result, CUgraph graph, const CUgraphNode *dependencies, size_t count,
                const CUgraphNode_st &node) {
    if (graph->nodes.empty() ? count != 0
                             : count != 1 || dependencies[0] != graph->nodes.back().get())
        return violation(CUDA_ERROR_INVALID_VALUE, "a node that does not follow the one before");
    graph->nodes.push_back(std::make_unique<CUgraphNode_st>(node));
    *result = graph->nodes.back().get();
    return CUDA_SUCCESS;
}

CUresult wrong_node() {
    return violation(CUDA_ERROR_INVALID_VALUE, "a node of another type");
}

} // namespace

work CUgraphNode_st::to_work() const {
    if (type == CU_GRAPH_NODE_TYPE_GRAPH)
        return [tasks = children] { return run_all(tasks); };
    if (type == CU_GRAPH_NODE_TYPE_KERNEL)
        return counted(kernel.func->name,
                       [run = body, bytes = parameters] { return run(bytes.data()); });
    return counted("memset", [range = fill] {
        char *bytes = reach(reinterpret_cast<void *>(range.dst), range.width);
        if (bytes)
            memset(bytes, int(range.value), range.width);
        return bytes ? CUDA_SUCCESS : CUDA_ERROR_ILLEGAL_ADDRESS;
    });
}

CUresult enqueue_library(CUstream stream, const std::string &kind, const addresses &given,
                         const std::function<CUresult(const addresses &)> &body) {
    static auto &functions = *new std::map<std::string, CUfunc_st>;
    static uint64_t calls;
    auto &[name, function] = *functions.try_emplace(kind).first;
    function = {name.c_str(), LIBRARY_WORDS * sizeof(uint64_t) - POINTER_BYTES};
    int shift = variable("hides:" + kind) ? 4 : 0;
    bool keeps = variable("keeps:" + kind) != 0;
    uint64_t words[LIBRARY_WORDS] = {variable("scatters:" + kind) ? ++calls : 0};
    for (size_t i = 0; i < given.size() && !keeps; i++)
        words[1 + i] = uintptr_t(given[i]) >> shift;
    bool has_page = variable("pages:" + kind) != 0;
    if (has_page)
        words[0] = uintptr_t(given[0]) >> 20;
    CUgraphNode_st node;
    node.kernel = {&function, 1, 1, 1, 32, 1, 1};
    (variable("packs:" + kind) ? node.kernel.extra : node.kernel.kernelParams) = node.listed;
    node.parameters.resize(sizeof words);
    memcpy(node.parameters.data(), words, sizeof words);
    node.body = [=, count = given.size()](const char *parameters) {
        addresses found;
        for (size_t i = 0; i < count; i++)
            found.push_back(reinterpret_cast<void *>(
                reinterpret_cast<const uint64_t *>(parameters)[1 + i] << shift));
        if (has_page &&
            *reinterpret_cast<const uint64_t *>(parameters) != uintptr_t(found[0]) >> 20)
            return CUDA_SUCCESS;
        return body(keeps ? given : found);
    };
    return enqueue_node(stream, node);
}

extern "C" {

CUresult cuGraphCreate(CUgraph *graph, unsigned flags) {
    ENTER(CONTEXT);
    if (flags != 0)
        return violation(CUDA_ERROR_INVALID_VALUE, "cuGraphCreate takes no flags");
    *graph = new CUgraph_st;
    variable("live:graphs")++;
    return CUDA_SUCCESS;
}

CUresult cuGraphAddKernelNode(CUgraphNode *result, CUgraph graph, const CUgraphNode *dependencies,
                              size_t count, const CUDA_KERNEL_NODE_PARAMS *launch) {
    ENTER(CONTEXT);
    CUgraphNode_st node;
    CUresult made = make_kernel_node(*launch, &node);
    return made == CUDA_SUCCESS ? append(result, graph, dependencies, count, node) : made;
}

CUresult cuGraphAddChildGraphNode(CUgraphNode *result, CUgraph graph,
                                  const CUgraphNode *dependencies, size_t count, CUgraph child) {
    ENTER(CONTEXT);
    CUgraphNode_st node{CU_GRAPH_NODE_TYPE_GRAPH};
    node.children = tasks_of(child);
    return append(result, graph, dependencies, count, node);
}

CUresult cuGraphClone(CUgraph *clone, CUgraph graph) {
    ENTER(CONTEXT);
    *clone = new CUgraph_st;
    for (auto &node : graph->nodes)
        (*clone)->nodes.emplace_back(new CUgraphNode_st(*node))->original = node.get();
    variable("live:graphs")++;
    return CUDA_SUCCESS;
}

CUresult cuGraphNodeFindInClone(CUgraphNode *result, CUgraphNode original, CUgraph clone) {
    ENTER(CONTEXT);
    for (auto &node : clone->nodes) {
        if (node->original == original) {
            *result = node.get();
            return CUDA_SUCCESS;
        }
    }
    return violation(CUDA_ERROR_INVALID_VALUE, "a node that the graph was not cloned from");
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode *nodes, size_t *count) {
    ENTER(CONTEXT);
    *count = nodes ? std::min(*count, graph->nodes.size()) : graph->nodes.size();
    for (size_t i = 0; nodes && i < *count; i++)
        nodes[i] = graph->nodes[i].get();
    return CUDA_SUCCESS;
}

CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType *type) {
    ENTER(CONTEXT);
    *type = node->type;
    return CUDA_SUCCESS;
}

CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t *offset, size_t *size) {
    ENTER(CONTEXT);
    if (index > 1)
        return CUDA_ERROR_INVALID_VALUE;
    *offset = index * POINTER_BYTES;
    *size = index == 0 ? POINTER_BYTES : function->argument_size;
    return CUDA_SUCCESS;
}

// The answer has `kernelParams` or `extra`, whichever the launch had.
CUresult cuGraphKernelNodeGetParams(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS *result) {
    ENTER(CONTEXT);
    if (node->type != CU_GRAPH_NODE_TYPE_KERNEL)
        return wrong_node();
    char *bytes = node->parameters.data();
    node->size = node->parameters.size();
    void *packed[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, bytes, CU_LAUNCH_PARAM_BUFFER_SIZE,
                      &node->size, CU_LAUNCH_PARAM_END};
    void *listed[std::size(packed)] = {bytes, bytes + POINTER_BYTES};
    memcpy(node->listed, node->kernel.extra ? packed : listed, sizeof packed);
    *result = node->kernel;
    (node->kernel.extra ? result->extra : result->kernelParams) = node->listed;
    return CUDA_SUCCESS;
}

CUresult cuGraphKernelNodeSetParams(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS *given) {
    ENTER(CONTEXT);
    if (node->type != CU_GRAPH_NODE_TYPE_KERNEL)
        return wrong_node();
    size_t size = node->parameters.size();
    void **extra = given->extra;
    if (given->func != node->kernel.func || given->gridDimX != node->kernel.gridDimX ||
        !given->kernelParams == !extra ||
        (extra &&
         (extra[0] != CU_LAUNCH_PARAM_BUFFER_POINTER || extra[2] != CU_LAUNCH_PARAM_BUFFER_SIZE ||
          *static_cast<size_t *>(extra[3]) != size || extra[4] != CU_LAUNCH_PARAM_END)))
        return violation(CUDA_ERROR_INVALID_VALUE, "a kernel's new parameters have another form");
    memcpy(node->parameters.data(), extra ? extra[1] : given->kernelParams[0],
           extra ? size : POINTER_BYTES);
    if (!extra)
        memcpy(&node->parameters[POINTER_BYTES], given->kernelParams[1], size - POINTER_BYTES);
    return CUDA_SUCCESS;
}

CUresult cuGraphMemsetNodeGetParams(CUgraphNode node, CUDA_MEMSET_NODE_PARAMS *result) {
    ENTER(CONTEXT);
    *result = node->fill;
    return node->type == CU_GRAPH_NODE_TYPE_MEMSET ? CUDA_SUCCESS : wrong_node();
}

CUresult cuGraphMemsetNodeSetParams(CUgraphNode node, const CUDA_MEMSET_NODE_PARAMS *given) {
    ENTER(CONTEXT);
    node->fill = *given;
    return node->type == CU_GRAPH_NODE_TYPE_MEMSET ? CUDA_SUCCESS : wrong_node();
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *ready, CUgraph graph, unsigned long long) {
    ENTER(CONTEXT);
    *ready = new CUgraphExec_st{tasks_of(graph)};
    variable("live:graphs")++;
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
    ENTER(CONTEXT, false);
    delete graph;
    variable("live:graphs")--;
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec ready, CUstream stream) {
    ENTER(CONTEXT);
    return enqueue(stream, "graph", [tasks = ready->tasks] { return run_all(tasks); });
}

CUresult cuGraphExecDestroy(CUgraphExec ready) {
    ENTER(CONTEXT, false);
    delete ready;
    variable("live:graphs")--;
    return CUDA_SUCCESS;
}
}
