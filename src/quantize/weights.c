#include "quantize/weights.h"

#include "ops/core/registry.h"

#include <float.h>
#include <math.h>

#define LEAST_WEIGHTS 128
#define CHUNK 256

/* With more terms, a sum of 8-bit products and a bias could overflow an int32. */
#define MOST_TERMS 32768

bool weight_axes_of(const node *n, int input, weight_axes *axes) {
    const value *v = node_input(n, input);
    if (!v || !v->is_constant || v->facts.kind != SARD_KIND_TENSOR ||
        v->facts.type != SARD_FLOAT32 || v->facts.rank < 2 ||
        tensor_count(&v->facts) < LEAST_WEIGHTS)
        return false;
    const op_definition *op = n->op;
    int last = v->facts.rank - 1;
    bool is_table = last == 1 && input == 0 &&
                    (op == &op_transpose || (op == &op_gather && node_int(n, "axis") == 0));
    if (is_table || (input == 1 && (op == &op_conv || (op == &op_gemm && node_int(n, "transB")))))
        *axes = (weight_axes){.channel = 0, .depth = 1};
    else if (input == 1 && (op == &op_mat_mul || op == &op_gemm))
        *axes = (weight_axes){.channel = last, .depth = last - 1};
    else if (input == 0 && op == &op_mat_mul)
        *axes = (weight_axes){.channel = last - 1, .depth = last};
    else if ((input == 1 && op == &op_conv_transpose) ||
             ((input == 1 || input == 2) && (op == &op_lstm || op == &op_gru || op == &op_rnn)))
        *axes = (weight_axes){.channel = 1, .depth = -1};
    else
        return false;
    return true;
}

bool is_plain_matmul(const node *n) {
    return n->op == &op_mat_mul || (n->op == &op_gemm && !node_int(n, "transA") &&
                                    node_float(n, "alpha") == 1 && node_float(n, "beta") == 1);
}

bool is_integer_candidate(const node *n) {
    weight_axes axes;
    if ((n->op != &op_conv && n->op != &op_mat_mul && n->op != &op_gemm) ||
        !weight_axes_of(n, 1, &axes) || n->inputs[0]->is_constant)
        return false;
    const node *source = n->inputs[0]->producer;
    const tensor *weights = &n->inputs[1]->facts;
    if ((source && source->op == &op_dequantize_linear) ||
        tensor_count(weights) / weights->shape[axes.channel] > MOST_TERMS)
        return false;
    return n->op == &op_conv || (weights->rank == 2 && is_plain_matmul(n));
}

/* The root mean square error allowed, over that of the weights: a few times what is usual. */
static double loss_limit(sard_type type) {
    switch (type) {
    case SARD_INT4:
        return 0.125;
    case SARD_FLOAT8_E4M3FN:
    case SARD_INT8:
        return 0.05;
    default:
        return 0.004;
    }
}

bool weights_are_close(sard_type type, double energy, double noise) {
    return isfinite(energy) && sqrt(noise) <= loss_limit(type) * sqrt(energy);
}

/* Steps through the weights in order, and knows the scale of each. */
typedef struct scale_cursor {
    int64_t size, inner, block_size; /* the weights are [outer, size, inner] */
    int64_t outer_at, at, inner_at;
} scale_cursor;

static int64_t next_scale(scale_cursor *c) {
    int64_t index = c->at;
    if (c->block_size)
        index = (c->outer_at * divide_up(c->size, WEIGHT_BLOCK) + c->at / WEIGHT_BLOCK) * c->inner +
                c->inner_at;
    if (++c->inner_at == c->inner) {
        c->inner_at = 0;
        if (++c->at == c->size) {
            c->at = 0;
            c->outer_at++;
        }
    }
    return index;
}

/* An int4 has one more negative code than positive, so its scale takes the sign that gives that
 * code to the block's extreme. */
static void choose_scales(const tensor *weights, scale_cursor cursor, sard_type type,
                          const float *least, const tensor *result) {
    const float *numbers = weights->data;
    float *scales = result->data;
    for (int64_t i = 0, count = tensor_count(weights); i < count; i++) {
        float *extreme = &scales[next_scale(&cursor)];
        if (fabsf(numbers[i]) > fabsf(*extreme))
            *extreme = numbers[i];
    }
    float largest_code = type == SARD_INT8 ? 127 : 448;
    for (int64_t i = 0, count = tensor_count(result); i < count; i++) {
        scales[i] = type == SARD_INT4 ? scales[i] / -8 : fabsf(scales[i]) / largest_code;
        if (least)
            scales[i] = fmaxf(scales[i], least[i]);
        if (fabsf(scales[i]) < FLT_MIN)
            scales[i] = FLT_MIN;
    }
}

/* Returns whether the codes are close enough. Overflow, NaN and infinities make them not so. */
static bool write_codes(const tensor *weights, scale_cursor cursor, const float *scales,
                        const tensor *codes) {
    const float *numbers = weights->data;
    double highest = codes->type == SARD_INT4 ? 7 : 127, energy = 0, noise = 0;
    bool rounds = !type_is_float(codes->type);
    for (int64_t first = 0, total = tensor_count(weights); first < total; first += CHUNK) {
        int64_t count = min_i64(CHUNK, total - first);
        double scaled[CHUNK], factors[CHUNK];
        for (int64_t i = 0; i < count; i++) {
            factors[i] = scales ? scales[next_scale(&cursor)] : 1;
            scaled[i] = numbers[first + i] / factors[i];
            if (rounds)
                scaled[i] = scaled[i] > highest ? highest : rint(scaled[i]);
        }
        elements_write_float64(codes->type, codes->data, first, count, scaled);
        elements_read_float64(codes->type, codes->data, first, count, scaled);
        for (int64_t i = 0; i < count; i++) {
            double number = numbers[first + i], miss = scaled[i] * factors[i] - number;
            energy += number * number;
            noise += miss * miss;
        }
    }
    return weights_are_close(codes->type, energy, noise);
}

sard_status weights_convert(builder *b, const tensor *weights, weight_axes axes, sard_type type,
                            const float *least_scales, converted_weights *result) {
    bool has_blocks = type == SARD_INT4;
    *result = (converted_weights){.axis = has_blocks ? axes.depth : axes.channel,
                                  .block_size = has_blocks ? WEIGHT_BLOCK : 0};
    if (has_blocks && (axes.depth < 0 || weights->shape[axes.depth] < WEIGHT_BLOCK))
        return SARD_OK;
    scale_cursor cursor = {.size = weights->shape[result->axis],
                           .inner = tensor_span(weights, result->axis + 1, weights->rank),
                           .block_size = result->block_size};
    if (has_blocks) {
        tensor blocks = *weights;
        blocks.shape[result->axis] = divide_up(cursor.size, WEIGHT_BLOCK);
        result->scales = build_constant(b, SARD_FLOAT32, blocks.rank, blocks.shape, NULL);
    } else if (!type_in(type, TYPES_HALF)) {
        result->scales = build_constant(b, SARD_FLOAT32, 1, &cursor.size, NULL);
    }
    value *codes = build_constant(b, type, weights->rank, weights->shape, NULL);
    TRY(b->status);
    if (result->scales)
        choose_scales(weights, cursor, type, least_scales, &result->scales->facts);
    if (write_codes(weights, cursor, result->scales ? result->scales->facts.data : NULL,
                    &codes->facts))
        result->codes = codes;
    else
        tensor_release(&codes->facts);
    return SARD_OK;
}

value *weights_share(builder *b, const tensor *contents) {
    if (b->status != SARD_OK || !contents->data)
        return NULL;
    tensor shared = tensor_share(contents);
    value *constant = graph_add_constant(b->owner, b->name, &shared);
    if (!constant)
        b->status = fail_memory(b->error);
    return constant;
}

value *weights_to_float32(builder *b, const converted_weights *form) {
    if (!form->scales)
        return build(b, &op_cast, VALUES(form->codes), WITH(SET_INT("to", SARD_FLOAT32)));
    if (form->block_size)
        return build(b, &op_dequantize_linear, VALUES(form->codes, form->scales),
                     WITH(SET_INT("axis", form->axis), SET_INT("block_size", form->block_size)));
    /* ONNX Runtime's integer kernels want the zero points spelled out. */
    value *zeros = build_constant(b, form->codes->facts.type, 1, form->scales->facts.shape, NULL);
    return build(b, &op_dequantize_linear, VALUES(form->codes, form->scales, zeros),
                 WITH(SET_INT("axis", form->axis)));
}
