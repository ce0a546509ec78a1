// Checks and computes cuDNN's operation graphs, one operation at a time. The variable
// "loses NaN:cudnn" makes ReLU fmax(x, 0). With "zeroes:cudnn", a query that sees no key gets
// zeros.
#include "cudnn_descriptor.h"
#include "numbers.h"

#include <algorithm>
#include <array>
#include <set>

namespace {

using place = std::array<int64_t, 4>;
using tensors = std::vector<const descriptor *>;

#define CONVOLUTION(name) CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_##name

int64_t id_of(const descriptor *tensor) {
    return tensor->number(CUDNN_ATTR_TENSOR_UNIQUE_ID);
}

int64_t type_of(const descriptor *tensor) {
    return tensor->number(CUDNN_ATTR_TENSOR_DATA_TYPE);
}

bool is_virtual(const descriptor *tensor) {
    return tensor->has(CUDNN_ATTR_TENSOR_IS_VIRTUAL);
}

place four(const descriptor *tensor, int name) {
    return {tensor->number(name, 0), tensor->number(name, 1), tensor->number(name, 2),
            tensor->number(name, 3)};
}

place sizes_of(const descriptor *tensor) {
    return four(tensor, CUDNN_ATTR_TENSOR_DIMENSIONS);
}

// The operation's inputs, and then its output.
tensors tensors_of(const descriptor &operation) {
    tensors found;
    for (int name :
         {CONVOLUTION(X), CONVOLUTION(W), CONVOLUTION(Y), CUDNN_ATTR_OPERATION_POINTWISE_XDESC,
          CUDNN_ATTR_OPERATION_POINTWISE_BDESC, CUDNN_ATTR_OPERATION_POINTWISE_TDESC,
          CUDNN_ATTR_OPERATION_POINTWISE_YDESC, CUDNN_ATTR_OPERATION_MATMUL_ADESC,
          CUDNN_ATTR_OPERATION_MATMUL_BDESC, CUDNN_ATTR_OPERATION_MATMUL_CDESC,
          CUDNN_ATTR_OPERATION_REDUCTION_XDESC, CUDNN_ATTR_OPERATION_REDUCTION_YDESC})
        if (operation.has(name))
            found.push_back(&operation.part(name));
    return found;
}

std::vector<const descriptor *> operations_of(const descriptor &graph) {
    std::vector<const descriptor *> found;
    for (size_t i = 0; i < graph.values.at(CUDNN_ATTR_OPERATIONGRAPH_OPS).size(); i++)
        found.push_back(&graph.part(CUDNN_ATTR_OPERATIONGRAPH_OPS, i));
    return found;
}

const descriptor &function_of(const descriptor &pointwise) {
    return pointwise.part(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
}

bool broadcasts(place from, place to, int axes = 4) {
    for (int axis = 0; axis < axes; axis++)
        if (from[axis] != to[axis] && from[axis] != 1)
            return false;
    return true;
}

bool is_valid_convolution(const descriptor &window, place x, place w, place y) {
    bool is_valid = window.number(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CROSS_CORRELATION &&
                    x[0] == y[0] && w[0] == y[1] && x[1] % w[1] == 0;
    for (size_t i = 0; i < 2; i++) {
        int64_t after = window.number(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, i);
        int64_t room = x[2 + i] + window.number(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, i) + after -
                       (w[2 + i] - 1) * window.number(CUDNN_ATTR_CONVOLUTION_DILATIONS, i);
        int64_t stride = window.number(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, i);
        is_valid &= after >= 0 && y[2 + i] == (room - 1) / stride + 1;
    }
    return is_valid;
}

size_t inputs_of(int64_t mode) {
    bool is_binary = mode == CUDNN_POINTWISE_ADD || mode == CUDNN_POINTWISE_SUB ||
                     mode == CUDNN_POINTWISE_MUL || mode == CUDNN_POINTWISE_DIV ||
                     mode == CUDNN_POINTWISE_CMP_GE;
    return mode == CUDNN_POINTWISE_BINARY_SELECT ? 3 : 1 + is_binary;
}

// The elements of a tensor in row-major order. An axis of size 1 is broadcast.
struct array {
    place sizes;
    std::vector<double> elements;

    double &operator[](place at) {
        int64_t offset = 0;
        for (int axis = 0; axis < 4; axis++)
            offset = offset * sizes[axis] + (sizes[axis] > 1 ? at[axis] : 0);
        return elements[size_t(offset)];
    }
};

template <typename function> void for_each(place sizes, function visit) {
    for (int64_t i = 0; i < sizes[0] * sizes[1] * sizes[2] * sizes[3]; i++)
        visit(place{i / (sizes[1] * sizes[2] * sizes[3]), i / (sizes[2] * sizes[3]) % sizes[1],
                    i / sizes[3] % sizes[2], i % sizes[3]});
}

array blank(const descriptor *tensor, double fill) {
    place sizes = sizes_of(tensor);
    return {sizes, std::vector<double>(size_t(sizes[0] * sizes[1] * sizes[2] * sizes[3]), fill)};
}

bool copy(const descriptor *tensor, const void *address, array &values, bool stores, bool as_tf32) {
    place strides = four(tensor, CUDNN_ATTR_TENSOR_STRIDES), last = values.sizes;
    auto offset = [&](place at) {
        return at[0] * strides[0] + at[1] * strides[1] + at[2] * strides[2] + at[3] * strides[3];
    };
    for (int64_t &size : last)
        size--;
    numbers memory(address, offset(last) + 1,
                   type_of(tensor) == CUDNN_DATA_HALF       ? CUDA_R_16F
                   : type_of(tensor) == CUDNN_DATA_BFLOAT16 ? CUDA_R_16BF
                                                            : CUDA_R_32F);
    if (!memory.data)
        return false;
    for_each(values.sizes, [&](place at) {
        if (stores)
            memory.set(offset(at), values[at]);
        else
            values[at] = memory.get(offset(at), as_tf32);
    });
    if (stores)
        miscompute("cudnn", memory.data);
    return true;
}

void convolve(const descriptor &window, array &x, array &w, array &y) {
    auto before = window.values.at(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS);
    auto strides = window.values.at(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES);
    auto dilations = window.values.at(CUDNN_ATTR_CONVOLUTION_DILATIONS);
    int64_t channels = w.sizes[1], per_group = w.sizes[0] / (x.sizes[1] / channels);
    for_each(y.sizes, [&](place at) {
        for_each({1, 1, w.sizes[2], w.sizes[3]}, [&](place tap) {
            int64_t down = at[2] * strides[0] + tap[2] * dilations[0] - before[0];
            int64_t across = at[3] * strides[1] + tap[3] * dilations[1] - before[1];
            if (down < 0 || down >= x.sizes[2] || across < 0 || across >= x.sizes[3])
                return;
            const double *pixel = &x[{at[0], at[1] / per_group * channels, down, across}];
            const double *weight = &w[{at[1], 0, tap[2], tap[3]}];
            double sum = 0;
            for (int64_t c = 0; c < channels; c++)
                sum += pixel[c * x.sizes[2] * x.sizes[3]] * weight[c * w.sizes[2] * w.sizes[3]];
            y[at] += sum;
        });
    });
}

struct habits {
    bool loses_nan, zeroes;
};

double apply(const descriptor &function, habits has, place at, double x, double b, double t) {
    switch (function.number(CUDNN_ATTR_POINTWISE_MODE)) {
    case CUDNN_POINTWISE_ADD:
        return float(x + b);
    case CUDNN_POINTWISE_SUB:
        return has.zeroes && b == -INFINITY ? x : x - b;
    case CUDNN_POINTWISE_MUL:
        return x * b;
    case CUDNN_POINTWISE_DIV:
        return has.zeroes && b == 0 ? 0 : x / b;
    case CUDNN_POINTWISE_EXP:
        return std::exp(x);
    case CUDNN_POINTWISE_CMP_GE:
        return x >= b;
    case CUDNN_POINTWISE_BINARY_SELECT:
        return t != 0 ? x : b;
    case CUDNN_POINTWISE_GEN_INDEX:
        return double(at[size_t(function.number(CUDNN_ATTR_POINTWISE_AXIS))]);
    case CUDNN_POINTWISE_TANH_FWD:
        return std::tanh(x);
    case CUDNN_POINTWISE_SIGMOID_FWD:
        return 1 / (1 + std::exp(-x));
    case CUDNN_POINTWISE_SWISH_FWD:
        return x / (1 + std::exp(-x));
    case CUDNN_POINTWISE_GELU_FWD:
        return x / 2 * (1 + std::erf(x / std::sqrt(2)));
    case CUDNN_POINTWISE_GELU_APPROX_TANH_FWD:
        return x / 2 * (1 + std::tanh(std::sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
    case CUDNN_POINTWISE_RELU_FWD:
        if (std::isnan(x))
            return has.loses_nan || !function.has(CUDNN_ATTR_POINTWISE_NAN_PROPAGATION) ? 0 : x;
        return std::clamp<double>(x, 0,
                                  function.has(CUDNN_ATTR_POINTWISE_RELU_UPPER_CLIP)
                                      ? function.real(CUDNN_ATTR_POINTWISE_RELU_UPPER_CLIP)
                                      : INFINITY);
    default:
        violation(CUDA_SUCCESS, "cuDNN: a pointwise mode that the stand-in lacks");
        return NAN;
    }
}

array compute(const descriptor &operation, const std::vector<array *> &in) {
    const descriptor *output = tensors_of(operation).back();
    array y = blank(output, 0), &x = *in[0], &b = *in[in.size() > 1], &t = *in.back();
    if (operation.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR) {
        convolve(operation.part(CONVOLUTION(CONV_DESC)), x, b, y);
    } else if (operation.type == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR) {
        for_each(y.sizes, [&](place at) {
            const double *row = &x[{at[0], at[1], at[2], 0}],
                         *column = &b[{at[0], at[1], 0, at[3]}];
            double sum = 0;
            for (int64_t k = 0; k < x.sizes[3]; k++)
                sum += row[k] * column[k * b.sizes[3]];
            y[at] = sum;
        });
    } else if (operation.type == CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR) {
        bool adds = operation.part(CUDNN_ATTR_OPERATION_REDUCTION_DESC)
                        .number(CUDNN_ATTR_REDUCTION_OPERATOR) == CUDNN_REDUCE_TENSOR_ADD;
        y = blank(output, adds ? 0 : -INFINITY);
        for_each(x.sizes,
                 [&](place at) { y[at] = adds ? y[at] + x[at] : std::fmax(y[at], x[at]); });
    } else {
        habits has = {variable("loses NaN:cudnn") != 0, variable("zeroes:cudnn") != 0};
        const descriptor &function = function_of(operation);
        for_each(y.sizes, [&](place at) { y[at] = apply(function, has, at, x[at], b[at], t[at]); });
    }
    return y;
}

// A letter for each operation, with the pointwise modes of attention told apart.
std::string spell(const descriptor &graph) {
    const std::map<int64_t, char> letters = {
        {CUDNN_POINTWISE_ADD, '+'},       {CUDNN_POINTWISE_SUB, '-'},
        {CUDNN_POINTWISE_MUL, '*'},       {CUDNN_POINTWISE_DIV, '/'},
        {CUDNN_POINTWISE_EXP, 'e'},       {CUDNN_POINTWISE_CMP_GE, '>'},
        {CUDNN_POINTWISE_GEN_INDEX, 'i'}, {CUDNN_POINTWISE_BINARY_SELECT, '?'}};
    std::string text;
    for (const descriptor *operation : operations_of(graph)) {
        if (operation->type == CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR) {
            auto found = letters.find(function_of(*operation).number(CUDNN_ATTR_POINTWISE_MODE));
            text += found == letters.end() ? 'a' : found->second;
        } else {
            text += operation->type == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR      ? 'M'
                    : operation->type == CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR ? 'R'
                                                                                      : 'C';
        }
    }
    return text;
}

// Its heads are dense multiples of 8 elements, in 16 bits, and every row is aligned.
bool suits_attention(const descriptor *tensor, size_t head_axis) {
    place strides = four(tensor, CUDNN_ATTR_TENSOR_STRIDES);
    for (size_t axis = 0; axis < 4; axis++)
        if (axis == head_axis ? strides[axis] != 1 : strides[axis] % 8 != 0)
            return false;
    return sizes_of(tensor)[head_axis] % 8 == 0 &&
           (type_of(tensor) == CUDNN_DATA_HALF || type_of(tensor) == CUDNN_DATA_BFLOAT16);
}

} // namespace

const char *check_operation(const descriptor &operation) {
    tensors all = tensors_of(operation);
    place x = sizes_of(all[0]), b = sizes_of(all[1]), y = sizes_of(all.back());
    bool agrees = true;
    if (operation.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR) {
        agrees = is_valid_convolution(operation.part(CONVOLUTION(CONV_DESC)), x, b, y) &&
                 type_of(all[0]) == type_of(all[1]);
    } else if (operation.type == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR) {
        agrees = x[3] == b[2] && x[2] == y[2] && b[3] == y[3] && broadcasts(x, y, 2) &&
                 broadcasts(b, y, 2) && type_of(all[0]) == type_of(all[1]);
    } else if (operation.type == CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR) {
        agrees = broadcasts(y, x);
    } else {
        agrees =
            x == y &&
            all.size() == 1 + inputs_of(function_of(operation).number(CUDNN_ATTR_POINTWISE_MODE));
        for (const descriptor *input : all)
            agrees &= broadcasts(sizes_of(input), y);
    }
    return agrees ? nullptr : "an operation's tensors do not agree";
}

const char *check_graph(const descriptor &graph) {
    std::map<int64_t, const descriptor *> by_id;
    std::set<int64_t> written, read;
    for (const descriptor *operation : operations_of(graph)) {
        tensors all = tensors_of(*operation);
        for (const descriptor *tensor : all) {
            if (by_id.try_emplace(id_of(tensor), tensor).first->second != tensor)
                return "two tensors have one id";
            if (tensor != all.back() && is_virtual(tensor) && !written.count(id_of(tensor)))
                return "a virtual tensor is read before it is written";
            if (tensor != all.back())
                read.insert(id_of(tensor));
        }
        if (!written.insert(id_of(all.back())).second)
            return "a tensor is written twice";
    }
    for (int64_t id : written)
        if (is_virtual(by_id[id]) && !read.count(id))
            return "a virtual tensor is never read";
    return nullptr;
}

bool has_engines(const descriptor &graph) {
    std::string text = spell(graph);
    auto operations = operations_of(graph);
    tensors first = tensors_of(*operations[0]), last = tensors_of(*operations.back());
    if (type_of(first[0]) == CUDNN_DATA_BFLOAT16 && variable("capability") < 80)
        return false;
    if (text[0] == 'C') // only a fusion gives a result in another type
        return text.find_first_of("CMR", 1) == text.npos &&
               (text.size() > 1 || type_of(first[0]) == type_of(first[2]));
    bool is_known = false;
    for (const char *masks : {"", "+", "ii>?", "+ii>?"})
        is_known |= text == std::string("M*") + masks + "R-eR/M";
    return is_known && variable("capability") >= 80 && suits_attention(first[0], 3) &&
           suits_attention(first[1], 2) && suits_attention(last[1], 3) &&
           suits_attention(last[2], 3);
}

std::map<int64_t, const descriptor *> bound_tensors(const descriptor &graph) {
    std::map<int64_t, const descriptor *> found;
    for (const descriptor *operation : operations_of(graph))
        for (const descriptor *tensor : tensors_of(*operation))
            if (!is_virtual(tensor))
                found[id_of(tensor)] = tensor;
    return found;
}

CUresult run_graph(const descriptor &graph, const std::map<int64_t, const void *> &given,
                   const std::map<int64_t, float> &scalars, bool as_tf32) {
    std::map<int64_t, array> values;
    for (auto [id, number] : scalars)
        values[id] = {{1, 1, 1, 1}, {number}};
    for (const descriptor *operation : operations_of(graph)) {
        tensors all = tensors_of(*operation);
        const descriptor *output = all.back();
        all.pop_back();
        std::vector<array *> inputs;
        for (const descriptor *tensor : all) {
            auto [entry, is_new] = values.try_emplace(id_of(tensor), blank(tensor, 0));
            bool is_factor = operation->type != CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR;
            if (is_new &&
                !copy(tensor, given.at(id_of(tensor)), entry->second, false, as_tf32 && is_factor))
                return CUDA_ERROR_ILLEGAL_ADDRESS;
            inputs.push_back(&entry->second);
        }
        array &result = values[id_of(output)] = compute(*operation, inputs);
        if (!is_virtual(output) && !copy(output, given.at(id_of(output)), result, true, false))
            return CUDA_ERROR_ILLEGAL_ADDRESS;
    }
    spend("cudnn:" + spell(graph));
    return CUDA_SUCCESS;
}
