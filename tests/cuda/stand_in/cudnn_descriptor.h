// The descriptors of the stand-in for cuDNN, which cudnn.cpp checks and cudnn_graph.cpp runs.
#ifndef STAND_IN_CUDNN_DESCRIPTOR_H
#define STAND_IN_CUDNN_DESCRIPTOR_H

#include "stand_in.h"

#include <cudnn.h>

#include <cstring>
#include <map>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

struct descriptor {
    cudnnBackendDescriptorType_t type;
    bool is_final = false;
    std::map<int, std::vector<int64_t>> values;
    // Of an engine, its configuration and its plan.
    int engine = 0;
    const descriptor *graph = nullptr;

    bool has(int name) const {
        return values.count(name);
    }
    int64_t number(int name, size_t index = 0) const {
        return values.at(name).at(index);
    }
    double real(int name) const {
        double result;
        memcpy(&result, values.at(name).data(), sizeof result);
        return result;
    }
    const descriptor &part(int name, size_t index = 0) const {
        return *reinterpret_cast<descriptor *>(number(name, index));
    }
};

// Each returns the rule that is broken, or nullptr.
const char *check_operation(const descriptor &operation);
const char *check_graph(const descriptor &graph);

// Whether some engine takes the graph: a convolution with pointwise operations, or attention.
bool has_engines(const descriptor &graph);

// The tensors that are not virtual, by id.
std::map<int64_t, const descriptor *> bound_tensors(const descriptor &graph);

// `given` holds the address of each tensor in memory, and `scalars` those passed by value.
CUresult run_graph(const descriptor &graph, const std::map<int64_t, const void *> &given,
                   const std::map<int64_t, float> &scalars, bool as_tf32);

#endif
