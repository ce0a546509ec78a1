#include "ops/quantized/operands.h"

const quantized_operands integer_operands = {
    .a = {.scale = NO_INPUT, .zero_point = 2},
    .b = {.data = 1, .scale = NO_INPUT, .zero_point = 3},
    .y = {.data = NO_INPUT, .scale = NO_INPUT, .zero_point = NO_INPUT},
    .bias = NO_INPUT,
};

const quantized_operands qlinear_operands = {
    .a = {.scale = 1, .zero_point = 2},
    .b = {.data = 3, .scale = 4, .zero_point = 5},
    .y = {.data = NO_INPUT, .scale = 6, .zero_point = 7},
    .bias = 8,
};
