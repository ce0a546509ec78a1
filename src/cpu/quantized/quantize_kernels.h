/* QuantizeLinear and DequantizeLinear between float32 and bytes, with one scale. */
#ifndef CPU_QUANTIZED_QUANTIZE_KERNELS_H
#define CPU_QUANTIZED_QUANTIZE_KERNELS_H

#include "cpu/kernels.h"

/* Kernels see every byte as unsigned: its bits, exclusive-or `flip`. So is `zero`. */
typedef struct byte_scale {
    float scale;
    int32_t zero, flip;
} byte_scale;

static inline int32_t byte_flip(sard_type type) {
    return type == SARD_INT8 ? 0x80 : 0;
}

/* Where a task finds a byte_scale. Either tensor may be NULL. */
typedef struct byte_operand {
    const tensor *scale, *zero_point;
    sard_type type;
} byte_operand;

static inline byte_scale byte_scale_of(const byte_operand *operand) {
    int32_t flip = byte_flip(operand->type);
    return (byte_scale){
        .scale = operand->scale ? *(const float *)operand->scale->data : 1,
        .zero = (operand->zero_point ? *(const uint8_t *)operand->zero_point->data : 0) ^ flip,
        .flip = flip};
}

struct quantize_kernels {
    void (*quantize)(const float *x, uint8_t *y, int64_t count, byte_scale to);
    void (*dequantize)(const uint8_t *x, float *y, int64_t count, byte_scale from);
    /* Widens the range from extremes[0] to extremes[1] to hold every element but NaN. */
    void (*measure)(const float *x, int64_t count, float *extremes);
};

DECLARE_KERNELS(quantize);

#endif
