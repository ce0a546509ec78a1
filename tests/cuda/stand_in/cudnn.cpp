// cuDNN's backend API for one forward convolution. Its heuristics list an engine that fails to
// build, one that needs too much workspace, one on tensor cores and a plain one, in that order.
// The variable "note:cudnn" replaces the numerical note of the third, which rounds as TF32 does.
#include "numbers.h"

#include <cudnn.h>

#include <cstring>
#include <map>
#include <vector>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

struct cudnnContext {
    CUstream stream;
};

namespace {

enum engine {
    BROKEN,
    GREEDY,
    TENSOR_CORES,
    PLAIN,
    ENGINE_COUNT
};
const size_t WORKSPACE_SIZE = 4096;

struct descriptor {
    cudnnBackendDescriptorType_t type;
    bool is_final = false;
    std::map<int, std::vector<int64_t>> values;
    // Of an engine, its configuration and its plan.
    int engine = 0;
    const descriptor *operation = nullptr;

    int64_t number(int name, size_t index = 0) const {
        return values.at(name).at(index);
    }
    const descriptor &part(int name) const {
        return *reinterpret_cast<descriptor *>(number(name));
    }
};

struct rule {
    cudnnBackendDescriptorType_t owner;
    cudnnBackendAttributeType_t type;
};

#define RULE(owner, name, type)                                                                    \
    {                                                                                              \
        CUDNN_ATTR_##owner##_##name, {                                                             \
            CUDNN_BACKEND_##owner##_DESCRIPTOR, CUDNN_TYPE_##type                                  \
        }                                                                                          \
    }

// The attributes that each kind of descriptor must have.
const std::map<int, rule> rules = {
    RULE(TENSOR, BYTE_ALIGNMENT, INT64),
    RULE(TENSOR, DATA_TYPE, DATA_TYPE),
    RULE(TENSOR, DIMENSIONS, INT64),
    RULE(TENSOR, STRIDES, INT64),
    RULE(TENSOR, UNIQUE_ID, INT64),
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

// A tensor of an operation, and where a variant pack puts it.
struct image {
    image(const descriptor &form, const descriptor *pack)
        : sizes(form.values.at(CUDNN_ATTR_TENSOR_DIMENSIONS)),
          strides(form.values.at(CUDNN_ATTR_TENSOR_STRIDES)),
          is_half(form.number(CUDNN_ATTR_TENSOR_DATA_TYPE) == CUDNN_DATA_HALF) {
        for (size_t i = 0; pack && i < 3; i++)
            if (pack->number(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, i) ==
                form.number(CUDNN_ATTR_TENSOR_UNIQUE_ID))
                address = pack->number(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, i);
        if (address % form.number(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT) != 0)
            refuse("a tensor is less aligned than its descriptor says");
    }
    int64_t at(int64_t n, int64_t c, int64_t y, int64_t x) const {
        return n * strides[0] + c * strides[1] + y * strides[2] + x * strides[3];
    }
    numbers data() const {
        return {reinterpret_cast<void *>(address),
                at(sizes[0] - 1, sizes[1] - 1, sizes[2] - 1, sizes[3] - 1) + 1, is_half};
    }
    std::vector<int64_t> sizes, strides;
    bool is_half;
    int64_t address = 0;
};

struct convolution {
    convolution(const descriptor &operation, const descriptor *pack)
        : x(operation.part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X), pack),
          w(operation.part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W), pack),
          y(operation.part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y), pack) {
        auto &window = operation.part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC).values;
        before = window.at(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS);
        after = window.at(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS);
        strides = window.at(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES);
        dilations = window.at(CUDNN_ATTR_CONVOLUTION_DILATIONS);
        is_valid = window.at(CUDNN_ATTR_CONVOLUTION_CONV_MODE)[0] == CUDNN_CROSS_CORRELATION &&
                   x.sizes[0] == y.sizes[0] && w.sizes[0] == y.sizes[1] &&
                   x.sizes[1] % w.sizes[1] == 0;
        for (int i = 0; i < 2; i++) {
            int64_t room =
                x.sizes[2 + i] + before[i] + after[i] - (w.sizes[2 + i] - 1) * dilations[i];
            is_valid &= after[i] >= 0 && y.sizes[2 + i] == (room - 1) / strides[i] + 1;
        }
    }

    CUresult run(bool as_tf32) const {
        numbers xs = x.data(), ws = w.data(), ys = y.data();
        if (!xs.data || !ws.data || !ys.data)
            return CUDA_ERROR_ILLEGAL_ADDRESS;
        int64_t channels = w.sizes[1], per_group = w.sizes[0] / (x.sizes[1] / channels);
        int64_t pixels = y.sizes[2] * y.sizes[3];
        for (int64_t i = 0; i < y.sizes[0] * y.sizes[1] * pixels; i++) {
            int64_t n = i / pixels / y.sizes[1], k = i / pixels % y.sizes[1];
            int64_t row = i % pixels / y.sizes[3], column = i % y.sizes[3];
            double sum = 0;
            for (int64_t tap = 0; tap < w.sizes[2] * w.sizes[3]; tap++) {
                int64_t r = tap / w.sizes[3],
                        down = row * strides[0] + r * dilations[0] - before[0];
                int64_t s = tap % w.sizes[3],
                        across = column * strides[1] + s * dilations[1] - before[1];
                if (down < 0 || down >= x.sizes[2] || across < 0 || across >= x.sizes[3])
                    continue;
                for (int64_t c = 0; c < channels; c++)
                    sum += xs.get(x.at(n, k / per_group * channels + c, down, across), as_tf32) *
                           ws.get(w.at(k, c, r, s), as_tf32);
            }
            ys.set(y.at(n, k, row, column), sum);
        }
        miscompute("cudnn", ys.data);
        return CUDA_SUCCESS;
    }

    image x, w, y;
    std::vector<int64_t> before, after, strides, dilations;
    bool is_valid;
};

} // namespace

#define ENTER_LIBRARY(need)                                                                        \
    entry call(__func__, need);                                                                    \
    if (call.result != CUDA_SUCCESS)                                                               \
    return CUDNN_STATUS_INTERNAL_ERROR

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
                   type == CUDNN_TYPE_HANDLE || type == CUDNN_TYPE_BACKEND_DESCRIPTOR;
    size_t size = is_wide ? 8 : 4;
    auto &kept = of(handle).values[name] = std::vector<int64_t>(size_t(count));
    for (size_t i = 0; i < kept.size(); i++)
        memcpy(&kept[i], static_cast<const char *>(values) + i * size, size);
    if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR && !of(handle).part(name).is_final)
        return refuse("a part is not finalised");
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(void *handle) {
    descriptor &self = of(handle);
    ENTER_LIBRARY(self.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR ? NO_CAPTURE : CONTEXT);
    for (auto &[name, required] : rules)
        if (required.owner == self.type && !self.values.count(name))
            return refuse("attribute " + std::to_string(name) + " is missing");
    if (self.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR &&
        !convolution(self, nullptr).is_valid)
        return refuse("the sizes do not agree");
    if (self.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
        const descriptor &configuration = self.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
        self.engine = configuration.engine, self.operation = configuration.operation;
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
        *count = std::min<int64_t>(room, ENGINE_COUNT);
        for (int i = 0; i < *count; i++)
            *given[i] = {given[i]->type, true, {}, i, &graph.part(CUDNN_ATTR_OPERATIONGRAPH_OPS)};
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
    convolution task(*of(plan).operation, &of(pack));
    bool as_tf32 = of(plan).engine == TENSOR_CORES;
    return enqueue(handle->stream, "cudnn", [=] { return task.run(as_tf32); }) == CUDA_SUCCESS
               ? CUDNN_STATUS_SUCCESS
               : CUDNN_STATUS_EXECUTION_FAILED;
}
