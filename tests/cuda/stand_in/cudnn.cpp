// cuDNN's backend API. Its heuristics list an engine on tensor cores, one that fails to build, one
// that needs too much workspace and a plain one, in that order. The variable "note:cudnn" replaces
// the numerical note of the first, which rounds as TF32 does.
#include "cudnn_descriptor.h"

struct cudnnContext {
    CUstream stream;
};

namespace {

enum engine {
    TENSOR_CORES,
    BROKEN,
    GREEDY,
    PLAIN,
    ENGINE_COUNT
};
const size_t WORKSPACE_SIZE = 4096;

struct rule {
    cudnnBackendDescriptorType_t owner;
    cudnnBackendAttributeType_t type;
    bool is_optional;
};

#define RULE(owner, name, type, ...)                                                               \
    {                                                                                              \
        CUDNN_ATTR_##owner##_##name, {                                                             \
            CUDNN_BACKEND_##owner##_DESCRIPTOR, CUDNN_TYPE_##type, __VA_ARGS__                     \
        }                                                                                          \
    }
const bool OPTIONAL = true;

// The attributes of each kind of descriptor.
const std::map<int, rule> rules = {
    RULE(TENSOR, BYTE_ALIGNMENT, INT64),
    RULE(TENSOR, DATA_TYPE, DATA_TYPE),
    RULE(TENSOR, DIMENSIONS, INT64),
    RULE(TENSOR, STRIDES, INT64),
    RULE(TENSOR, UNIQUE_ID, INT64),
    RULE(TENSOR, IS_VIRTUAL, BOOLEAN, OPTIONAL),
    RULE(TENSOR, IS_BY_VALUE, BOOLEAN, OPTIONAL),
    RULE(POINTWISE, MODE, POINTWISE_MODE),
    RULE(POINTWISE, MATH_PREC, DATA_TYPE),
    RULE(POINTWISE, NAN_PROPAGATION, NAN_PROPOGATION, OPTIONAL),
    RULE(POINTWISE, RELU_UPPER_CLIP, DOUBLE, OPTIONAL),
    RULE(POINTWISE, AXIS, INT64, OPTIONAL),
    RULE(OPERATION_POINTWISE, PW_DESCRIPTOR, BACKEND_DESCRIPTOR),
    RULE(OPERATION_POINTWISE, XDESC, BACKEND_DESCRIPTOR),
    RULE(OPERATION_POINTWISE, BDESC, BACKEND_DESCRIPTOR, OPTIONAL),
    RULE(OPERATION_POINTWISE, TDESC, BACKEND_DESCRIPTOR, OPTIONAL),
    RULE(OPERATION_POINTWISE, YDESC, BACKEND_DESCRIPTOR),
    RULE(MATMUL, COMP_TYPE, DATA_TYPE),
    RULE(OPERATION_MATMUL, ADESC, BACKEND_DESCRIPTOR),
    RULE(OPERATION_MATMUL, BDESC, BACKEND_DESCRIPTOR),
    RULE(OPERATION_MATMUL, CDESC, BACKEND_DESCRIPTOR),
    RULE(OPERATION_MATMUL, DESC, BACKEND_DESCRIPTOR),
    RULE(REDUCTION, OPERATOR, REDUCTION_OPERATOR_TYPE),
    RULE(REDUCTION, COMP_TYPE, DATA_TYPE),
    RULE(OPERATION_REDUCTION, XDESC, BACKEND_DESCRIPTOR),
    RULE(OPERATION_REDUCTION, YDESC, BACKEND_DESCRIPTOR),
    RULE(OPERATION_REDUCTION, DESC, BACKEND_DESCRIPTOR),
    RULE(CONVOLUTION, COMP_TYPE, DATA_TYPE),
    RULE(CONVOLUTION, CONV_MODE, CONVOLUTION_MODE),
    RULE(CONVOLUTION, DILATIONS, INT64),
    RULE(CONVOLUTION, FILTER_STRIDES, INT64),
    RULE(CONVOLUTION, POST_PADDINGS, INT64),
    RULE(CONVOLUTION, PRE_PADDINGS, INT64),
    RULE(CONVOLUTION, SPATIAL_DIMS, INT64),
    RULE(OPERATION_CONVOLUTION_FORWARD, ALPHA, FLOAT),
    RULE(OPERATION_CONVOLUTION_FORWARD, BETA, FLOAT),
    RULE(OPERATION_CONVOLUTION_FORWARD, CONV_DESC, BACKEND_DESCRIPTOR),
    RULE(OPERATION_CONVOLUTION_FORWARD, W, BACKEND_DESCRIPTOR),
    RULE(OPERATION_CONVOLUTION_FORWARD, X, BACKEND_DESCRIPTOR),
    RULE(OPERATION_CONVOLUTION_FORWARD, Y, BACKEND_DESCRIPTOR),
    RULE(OPERATIONGRAPH, HANDLE, HANDLE),
    RULE(OPERATIONGRAPH, OPS, BACKEND_DESCRIPTOR),
    RULE(ENGINEHEUR, MODE, HEUR_MODE),
    RULE(ENGINEHEUR, OPERATION_GRAPH, BACKEND_DESCRIPTOR),
    RULE(EXECUTION_PLAN, HANDLE, HANDLE),
    RULE(EXECUTION_PLAN, ENGINE_CONFIG, BACKEND_DESCRIPTOR),
    RULE(VARIANT_PACK, UNIQUE_IDS, INT64),
    RULE(VARIANT_PACK, DATA_POINTERS, VOID_PTR),
    RULE(VARIANT_PACK, WORKSPACE, VOID_PTR)};

descriptor &of(void *handle) {
    return *static_cast<descriptor *>(handle);
}

cudnnStatus_t refuse(const std::string &text) {
    violation(CUDA_SUCCESS, "cuDNN: " + text);
    return CUDNN_STATUS_BAD_PARAM;
}

const char *check_contents(const descriptor &self) {
    switch (self.type) {
    case CUDNN_BACKEND_TENSOR_DESCRIPTOR:
        for (int name : {CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_ATTR_TENSOR_STRIDES})
            for (int64_t number : self.values.at(name))
                if (number <= 0)
                    return "a size or a stride is not positive";
        return nullptr;
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR:
    case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR:
    case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR:
    case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR:
        return check_operation(self);
    case CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR:
        return check_graph(self);
    default:
        return nullptr;
    }
}

} // namespace

#define ENTER_LIBRARY(need)                                                                        \
    entry call(__func__, need);                                                                    \
    if (call.result != CUDA_SUCCESS)                                                               \
    return CUDNN_STATUS_INTERNAL_ERROR

size_t cudnnGetVersion() {
    return CUDNN_VERSION;
}

const char *cudnnGetErrorString(cudnnStatus_t) {
    return "a status of the stand-in";
}

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) {
    ENTER_LIBRARY(NO_CAPTURE);
    *handle = new cudnnContext{};
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
    entry call(__func__, NO_CAPTURE, false);
    delete handle;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
    ENTER_LIBRARY(CONTEXT);
    handle->stream = stream;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type, void **result) {
    ENTER_LIBRARY(NOTHING);
    *result = new descriptor{type};
    variable("live:descriptors") += type == CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(void *handle) {
    entry call(__func__, NOTHING, false);
    variable("live:descriptors") -= of(handle).type == CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR;
    delete &of(handle);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(void *handle, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void *values) {
    ENTER_LIBRARY(NOTHING);
    auto found = rules.find(name);
    if (of(handle).is_final || found == rules.end() || found->second.owner != of(handle).type ||
        found->second.type != type)
        return refuse("attribute " + std::to_string(name) + " cannot be set so");
    bool is_wide = type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_VOID_PTR ||
                   type == CUDNN_TYPE_HANDLE || type == CUDNN_TYPE_BACKEND_DESCRIPTOR ||
                   type == CUDNN_TYPE_DOUBLE;
    size_t size = is_wide ? 8 : type == CUDNN_TYPE_BOOLEAN ? 1 : 4;
    auto &kept = of(handle).values[name] = std::vector<int64_t>(size_t(count));
    for (size_t i = 0; i < kept.size(); i++)
        memcpy(&kept[i], static_cast<const char *>(values) + i * size, size);
    for (size_t i = 0; type == CUDNN_TYPE_BACKEND_DESCRIPTOR && i < kept.size(); i++)
        if (!of(handle).part(name, i).is_final)
            return refuse("a part is not finalised");
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(void *handle) {
    descriptor &self = of(handle);
    ENTER_LIBRARY(self.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR ? NO_CAPTURE : CONTEXT);
    for (auto &[name, required] : rules)
        if (required.owner == self.type && !required.is_optional && !self.has(name))
            return refuse("attribute " + std::to_string(name) + " is missing");
    if (const char *broken = check_contents(self))
        return refuse(broken);
    if (self.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
        const descriptor &configuration = self.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
        self.engine = configuration.engine, self.graph = configuration.graph;
        if (self.engine == BROKEN)
            return CUDNN_STATUS_NOT_SUPPORTED;
    }
    self.is_final = true;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendGetAttribute(void *const handle, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t room,
                                       int64_t *count, void *values) {
    ENTER_LIBRARY(NOTHING);
    const descriptor &self = of(handle);
    auto *given = static_cast<descriptor **>(values);
    *count = 1;
    if (!self.is_final)
        return refuse("a descriptor is read before it is finalised");
    if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS && type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
        auto &graph = self.part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
        *count = has_engines(graph) ? std::min<int64_t>(room, ENGINE_COUNT) : 0;
        for (int i = 0; i < *count; i++)
            *given[i] = {given[i]->type, true, {}, i, &graph};
    } else if (name == CUDNN_ATTR_ENGINECFG_ENGINE && type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
        *given[0] = {given[0]->type, true, {}, self.engine};
    } else if (name == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE && type == CUDNN_TYPE_NUMERICAL_NOTE) {
        *static_cast<cudnnBackendNumericalNote_t *>(values) =
            cudnnBackendNumericalNote_t(variable("note:cudnn"));
        static_assert(CUDNN_NUMERICAL_NOTE_TENSOR_CORE == 0);
        *count = self.engine == TENSOR_CORES;
    } else if (name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE && type == CUDNN_TYPE_INT64) {
        *static_cast<int64_t *>(values) = self.engine == GREEDY ? 1 << 30 : WORKSPACE_SIZE;
    } else {
        return refuse("attribute " + std::to_string(name) + " cannot be read so");
    }
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, void *plan, void *pack) {
    ENTER_LIBRARY(CONTEXT);
    if (!of(plan).is_final || !of(pack).is_final || of(plan).engine == GREEDY ||
        !reach(reinterpret_cast<void *>(of(pack).number(CUDNN_ATTR_VARIANT_PACK_WORKSPACE)),
               WORKSPACE_SIZE))
        return refuse("the plan cannot run with this variant pack");
    const descriptor &graph = *of(plan).graph;
    auto wanted = bound_tensors(graph);
    std::vector<int64_t> ids;
    addresses given;
    std::map<int64_t, float> scalars;
    for (size_t i = 0; i < of(pack).values.at(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS).size(); i++) {
        int64_t id = of(pack).number(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, i);
        int64_t address = of(pack).number(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, i);
        if (!wanted.count(id) ||
            address % wanted[id]->number(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT) != 0)
            return refuse("a tensor is not in the graph, or less aligned than its descriptor says");
        if (wanted[id]->has(CUDNN_ATTR_TENSOR_IS_BY_VALUE)) {
            scalars[id] = *reinterpret_cast<const float *>(address);
        } else {
            ids.push_back(id);
            given.push_back(reinterpret_cast<const void *>(address));
        }
        wanted.erase(id);
    }
    if (!wanted.empty())
        return refuse("the variant pack lacks a tensor");
    auto body = [=, &graph, engine = of(plan).engine](const addresses &found) {
        std::map<int64_t, const void *> by_id;
        for (size_t i = 0; i < ids.size(); i++)
            by_id[ids[i]] = found[i];
        spend("cudnn:engine " + std::to_string(engine));
        return run_graph(graph, by_id, scalars, engine == TENSOR_CORES);
    };
    return enqueue_library(handle->stream, "cudnn", given, body) == CUDA_SUCCESS
               ? CUDNN_STATUS_SUCCESS
               : CUDNN_STATUS_EXECUTION_FAILED;
}
