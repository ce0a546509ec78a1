/* The weights that go with a short-time transform: cosine windows and the mel filter bank. */
#include "ops/signal/size.h"

#include <math.h>
#include <string.h>

typedef struct weights_parameters {
    int64_t output_datatype, periodic;
} weights_parameters;

static sard_status set_output_type(const op_call *call) {
    int64_t type = ((const weights_parameters *)call->parameters)->output_datatype;
    if (!type_is_valid(type) || !type_in((sard_type)type, TYPES_NUMERIC))
        return op_fail(call, "output_datatype is %" PRId64 ", which is not a numeric type", type);
    call->outputs[0]->type = (sard_type)type;
    return SARD_OK;
}

static const attribute_rule cosine_window_attributes[] = {
    RULE(weights_parameters, output_datatype, INT, .integer = SARD_FLOAT32),
    RULE(weights_parameters, periodic, INT, .integer = 1),
    {0},
};

static sard_status window_infer(const op_call *call) {
    TRY(set_output_type(call));
    call->outputs[0]->rank = 1;
    return read_size(call, 0, "size", 0, &call->outputs[0]->shape[0]);
}

static sard_status window_compute(const op_call *call) {
    const double *terms = call->node->op->detail;
    const tensor *y = call->outputs[0];
    int64_t period = y->shape[0] - !((const weights_parameters *)call->parameters)->periodic;
    for (int64_t i = 0; i < y->shape[0]; i++) {
        double cosine = cos(2 * M_PI * (double)i / (double)period);
        double weight = terms[0] - terms[1] * cosine + terms[2] * (2 * cosine * cosine - 1);
        elements_write_float64(y->type, y->data, i, 1, &weight);
        if (i % 65536 == 0)
            TRY(op_poll(call));
    }
    return SARD_OK;
}

#define WINDOW(title, ...)                                                                         \
    {                                                                                              \
        .name = (title), .since = 17, .inputs = {1, 1}, .outputs = {1, 1},                         \
        .input_types = {TYPES_INDEX}, .output_types = {TYPES_NUMERIC}, .flags = OP_ANY_RANK,       \
        .host_inputs = INPUT(0), .attributes = cosine_window_attributes,                           \
        .detail = (const double[3]){__VA_ARGS__}, .infer = window_infer, .compute = window_compute \
    }

const op_definition op_hann_window = WINDOW("HannWindow", 0.5, 0.5);
const op_definition op_hamming_window = WINDOW("HammingWindow", 25.0 / 46, 21.0 / 46);
const op_definition op_blackman_window = WINDOW("BlackmanWindow", 0.42, 0.5, 0.08);

static const attribute_rule mel_attributes[] = {
    RULE(weights_parameters, output_datatype, INT, .integer = SARD_FLOAT32),
    {0},
};

static sard_status mel_infer(const op_call *call) {
    tensor *y = call->outputs[0];
    dim length = 0;
    TRY(set_output_type(call));
    y->rank = 2;
    TRY(read_size(call, 0, "num_mel_bins", 0, &y->shape[1]));
    TRY(read_size(call, 1, "dft_length", 0, &length));
    y->shape[0] = dim_add(call->dims, dim_divide(call->dims, length, 2), 1);
    for (int i = 2; i < 5; i++)
        TRY(op_expect_scalar(call, i));
    return SARD_OK;
}

static double scalar_input(const op_call *call, int index) {
    return element_float64(call->inputs[index]->type, call->inputs[index]->data, 0);
}

/* The spectrogram bin of corner `index`. Filter i rises from corner i and falls to corner i + 2. */
static double mel_corner(const op_call *call, int64_t index) {
    double low = 2595 * log10(1 + scalar_input(call, 3) / 700);
    double high = 2595 * log10(1 + scalar_input(call, 4) / 700);
    double mel = low + (double)index * ((high - low) / (scalar_input(call, 0) + 2));
    double hertz = 700 * (pow(10, mel / 2595) - 1);
    return floor((scalar_input(call, 1) + 1) * hertz / scalar_input(call, 2));
}

static sard_status mel_compute(const op_call *call) {
    const tensor *y = call->outputs[0];
    memset(y->data, 0, tensor_bytes(y));
    double peak = mel_corner(call, 0), right = mel_corner(call, 1);
    for (int64_t filter = 0; filter < y->shape[1]; filter++) {
        double left = peak;
        peak = right;
        right = mel_corner(call, filter + 2);
        if (!(0 <= left && left <= peak && peak <= right && right < (double)y->shape[0]))
            return op_fail(call, "the edges %g and %g Hz must ascend from 0 to half of %g Hz",
                           scalar_input(call, 3), scalar_input(call, 4), scalar_input(call, 2));
        for (int64_t bin = (int64_t)left; bin <= (int64_t)right; bin++) {
            double at = (double)bin;
            double weight = at < peak   ? (at - left) / (peak - left)
                            : at > peak ? (right - at) / (right - peak)
                                        : 1;
            elements_write_float64(y->type, y->data, bin * y->shape[1] + filter, 1, &weight);
        }
        TRY(op_poll(call));
    }
    return SARD_OK;
}

const op_definition op_mel_weight_matrix = {
    .name = "MelWeightMatrix",
    .since = 17,
    .inputs = {5, 5},
    .outputs = {1, 1},
    .input_types = {TYPES_INDEX, TYPES_INDEX, TYPES_INDEX, TYPES_FLOAT},
    .output_types = {TYPES_NUMERIC},
    .flags = OP_ANY_RANK,
    .host_inputs = INPUT(0) | INPUT(1),
    .attributes = mel_attributes,
    .infer = mel_infer,
    .compute = mel_compute,
};
