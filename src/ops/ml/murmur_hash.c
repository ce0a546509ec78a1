/* ONNX Runtime's MurmurHash3, behind scikit-learn's FeatureHasher: the 32-bit form of the hash, of
 * a string's bytes or of a number's. */
#include "ops/core/op.h"

typedef struct murmur_parameters {
    int64_t positive, seed;
} murmur_parameters;

static const attribute_rule murmur_attributes[] = {
    RULE(murmur_parameters, positive, INT, .integer = 1),
    RULE(murmur_parameters, seed, INT),
    {0},
};

static sard_status murmur_infer(const op_call *call) {
    bool is_unsigned = ((const murmur_parameters *)call->parameters)->positive == 1;
    call->outputs[0]->type = is_unsigned ? SARD_UINT32 : SARD_INT32;
    return op_infer_same(call);
}

static uint32_t rotate_left(uint32_t word, int count) {
    return word << count | word >> (32 - count);
}

static uint32_t murmur_hash(sard_string key, uint32_t hash) {
    for (size_t at = 0; at < key.length; at += 4) {
        uint32_t word = 0;
        for (size_t i = 0; i < 4 && at + i < key.length; i++)
            word |= (uint32_t)(unsigned char)key.data[at + i] << 8 * i;
        hash ^= rotate_left(word * 0xcc9e2d51, 15) * 0x1b873593;
        if (key.length - at >= 4)
            hash = rotate_left(hash, 13) * 5 + 0xe6546b64;
    }
    hash ^= (uint32_t)key.length;
    hash = (hash ^ hash >> 16) * 0x85ebca6b;
    hash = (hash ^ hash >> 13) * 0xc2b2ae35;
    return hash ^ hash >> 16;
}

static sard_status murmur_compute(const op_call *call) {
    const tensor *x = call->inputs[0];
    uint32_t seed = (uint32_t)((const murmur_parameters *)call->parameters)->seed;
    size_t size = type_size(x->type);
    for (int64_t i = 0, count = tensor_count(x); i < count; i++) {
        sard_string key = {.data = (const char *)x->data + (size_t)i * size, .length = size};
        if (x->type == SARD_STRING)
            key = ((const sard_string *)x->data)[i];
        /* Many elements can be views of one long string. */
        if (i % 4096 == 0 || key.length > 4096)
            TRY(op_poll(call));
        ((uint32_t *)call->outputs[0]->data)[i] = murmur_hash(key, seed);
    }
    return SARD_OK;
}

const op_definition op_murmur_hash3 = {
    .name = "MurmurHash3",
    .domain = DOMAIN_MICROSOFT,
    .inputs = {1, 1},
    .outputs = {1, 1},
    .input_types = {TYPES_INDEX | TYPE(UINT32) | TYPE(UINT64) | TYPE(FLOAT32) | TYPE(FLOAT64) |
                    TYPE(STRING)},
    .output_types = {TYPE(INT32) | TYPE(UINT32)},
    .flags = OP_ANY_RANK,
    .rows = ROWS_EACH_ELEMENT,
    .attributes = murmur_attributes,
    .infer = murmur_infer,
    .compute = murmur_compute,
};
