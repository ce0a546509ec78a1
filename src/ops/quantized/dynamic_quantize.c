#include "ops/quantized/quantize.h"

#include <math.h>

static uint8_t saturate_byte(float level) {
    return level > 255 ? 255 : level > 0 ? (uint8_t)level : 0;
}

void dynamic_quantization(float lowest, float highest, float *scale, uint8_t *zero_point) {
    *scale = highest == lowest ? 1 : (highest - lowest) / 255;
    *zero_point = saturate_byte(rintf(-lowest / *scale));
}

static sard_status dynamic_quantize_infer(const op_call *call) {
    tensor_set_shape(call->outputs[0], call->inputs[0]->rank, call->inputs[0]->shape);
    call->outputs[1]->rank = call->outputs[2]->rank = 0;
    return SARD_OK;
}

static void quantize_range(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const op_call *call = arguments;
    const float *x = call->inputs[0]->data;
    uint8_t *y = call->outputs[0]->data;
    float scale = *(const float *)call->outputs[1]->data;
    float zero_point = *(const uint8_t *)call->outputs[2]->data;
    for (int64_t i = begin; i < end; i++)
        y[i] = saturate_byte(rintf(x[i] / scale) + zero_point);
}

static sard_status dynamic_quantize_compute(const op_call *call) {
    const float *x = call->inputs[0]->data;
    int64_t count = tensor_count(call->inputs[0]);
    float lowest = 0, highest = 0;
    for (int64_t i = 0; i < count; i++) {
        lowest = x[i] < lowest ? x[i] : lowest;
        highest = x[i] > highest ? x[i] : highest;
    }
    dynamic_quantization(lowest, highest, call->outputs[1]->data, call->outputs[2]->data);
    parallel_ranges(call->runtime->pool, count, 1 << 14, quantize_range, call);
    return SARD_OK;
}

const op_definition op_dynamic_quantize_linear = {
    .name = "DynamicQuantizeLinear",
    .since = 11,
    .inputs = {1, 1},
    .outputs = {3, 3},
    .input_types = {TYPE(FLOAT32)},
    .output_types = {TYPE(UINT8), TYPE(FLOAT32), TYPE(UINT8)},
    .rows = ROWS_SHARE_SCALE,
    .infer = dynamic_quantize_infer,
    .compute = dynamic_quantize_compute,
};
