/* Follows the blocked values through a graph that is not yet resolved. */
#include "ops/nchwc/nchwc.h"

#include "base/log.h"
#include "base/os/machine.h"
#include "ops/core/builder.h"

#include <string.h>

/* A value is plain, or else blocked with this many channels, padding included. */
enum {
    PLAIN = 0,
    UNCOUNTED = -1
};

typedef struct survey {
    int64_t *channels; /* by value id */
    int block;         /* 0 until a shape proves it */
    sard_error *error;
} survey;

static int64_t channels_of(const survey *found, const value *v) {
    return v ? found->channels[v->id] : PLAIN;
}

static int64_t integer_of(const node *n, const char *name, int64_t otherwise) {
    const attribute *given = node_attribute(n, name);
    return given && given->kind == ATTRIBUTE_INT ? given->integer : otherwise;
}

static sard_status refuse(const survey *found, const node *n) {
    return fail(found->error, SARD_UNSUPPORTED,
                "%.200s '%.200s': Sard cannot undo ONNX Runtime's NCHWc layout here; use the "
                "original model, or save it at the level ORT_ENABLE_EXTENDED",
                *n->op_type ? n->op_type : "the graph's", n->name);
}

/* Only a convolution with less than a block of input channels reads a plain image. */
static int64_t follow_conv(survey *found, const node *n) {
    const value *filters = node_input(n, 1);
    if (!filters || !filters->is_constant || filters->facts.rank != 4)
        return UNCOUNTED;
    int64_t outputs = filters->facts.shape[0], inputs = filters->facts.shape[1];
    int64_t groups = max_i64(integer_of(n, "group", 1), 1);
    if (channels_of(found, n->inputs[0]) == PLAIN) {
        if (inputs >= 8)
            found->block = 16;
    } else if (inputs > 1 && (inputs % 16 != 0 || outputs / groups % 16 != 0)) {
        found->block = 8;
    }
    if (outputs % 16 != 0)
        found->block = 8;
    return outputs > 0 ? outputs : UNCOUNTED;
}

static sard_status follow_nchwc(survey *found, const node *n) {
    int64_t input = channels_of(found, node_input(n, 0)), output = input;
    if (is_nchwc(n, "Conv")) {
        const value *sum = node_input(n, 3);
        if (sum && channels_of(found, sum) == PLAIN)
            return refuse(found, n);
        output = follow_conv(found, n);
    } else if ((input == PLAIN) != is_nchwc(n, "ReorderInput")) {
        return refuse(found, n);
    } else if (input == PLAIN) {
        output = UNCOUNTED;
    } else if (is_nchwc(n, "ReorderOutput")) {
        if (input > 8 && integer_of(n, "channels", input) <= input - 8)
            found->block = 16;
        output = PLAIN;
    }
    if (n->output_count > 0)
        found->channels[n->outputs[0]->id] = output;
    return SARD_OK;
}

/* To broadcast blocked values, ONNX Runtime reshapes them to [N, blocks, H, W, block] and back.
 * Plain values broadcast as they are. */
static sard_status drop_reshape(survey *found, node *n) {
    const value *target = node_input(n, 1);
    const tensor *facts = target && target->is_constant ? &target->facts : NULL;
    if (!facts || facts->type != SARD_INT64 || facts->rank != 1 || facts->shape[0] < 4 ||
        facts->shape[0] > 5 || n->output_count != 1)
        return refuse(found, n);
    const int64_t *sizes = facts->data;
    bool splits = facts->shape[0] == 5;
    if (sizes[0] != 0 || sizes[2] != 0 || sizes[3] != 0 ||
        (splits && sizes[4] != 8 && sizes[4] != 16))
        return refuse(found, n);
    if (splits)
        found->block = (int)sizes[4];
    value_replace(n->outputs[0], n->inputs[0]);
    graph_remove_node(n);
    return SARD_OK;
}

static bool ignores_layout(const node *n) {
    static const char *const elementwise[] = {
        "Add",         "Sum",       "Mul",  "Sub",       "Div",       "Relu", "Sigmoid",  "Tanh",
        "HardSigmoid", "HardSwish", "Clip", "LeakyRelu", "QuickGelu", "Gelu", "Identity", "Erf"};
    for (size_t i = 0; i < COUNT_OF(elementwise); i++)
        if (strcmp(n->op_type, elementwise[i]) == 0)
            return true;
    return strcmp(n->op_type, "Concat") == 0 && integer_of(n, "axis", 0) == 1;
}

static sard_status follow_standard(survey *found, node *n) {
    int64_t channels = PLAIN;
    bool has_plain_tensor = false;
    for (int i = 0; i < n->input_count; i++) {
        const value *input = n->inputs[i];
        if (channels_of(found, input) != PLAIN)
            channels = channels_of(found, input);
        else if (input)
            has_plain_tensor |= !input->is_constant || tensor_count(&input->facts) != 1;
    }
    if (channels == PLAIN)
        return SARD_OK;
    if (strcmp(n->op_type, "Reshape") == 0)
        return drop_reshape(found, n);
    if (has_plain_tensor || !ignores_layout(n) || n->output_count != 1)
        return refuse(found, n);
    found->channels[n->outputs[0]->id] = strcmp(n->op_type, "Concat") == 0 ? UNCOUNTED : channels;
    return SARD_OK;
}

static sard_status follow_graph(survey *found, graph *g) {
    found->channels = arena_array(&g->module->memory, (size_t)g->value_count, sizeof(int64_t));
    if (!found->channels)
        return fail_memory(found->error);
    for (node *n = g->first; n; n = n->next)
        TRY(is_nchwc(n, NULL) ? follow_nchwc(found, n) : follow_standard(found, n));
    return follow_standard(found, g->results);
}

static bool has_node(const graph *g, const char *op_type) {
    for (const node *n = g->first; n; n = n->next)
        if (is_nchwc(n, op_type))
            return true;
    return false;
}

/* ONNX Runtime itself always assumes this. */
static int block_of_processor(void) {
    int block = machine_features() & (FEATURE_AVX512 | FEATURE_NEON) ? 16 : 8;
    log_message(
        SARD_LOG_WARNING,
        "ONNX Runtime saved this model for one kind of processor, and the file does not "
        "show which. Sard assumes this kind, with blocks of %d channels. If the model comes "
        "from another, set the option nchwc_block to 8 for AVX2 or 16 for AVX-512",
        block);
    return block;
}

sard_status nchwc_prepare(module *unit, int asked, sard_error *error) {
    survey found = {.error = error};
    bool has_filters = false;
    for (graph *g = unit->graphs; g; g = g->next_in_module) {
        if (has_node(g, NULL)) {
            TRY(follow_graph(&found, g));
            has_filters |= has_node(g, "Conv");
        }
    }
    if (!found.channels)
        return SARD_OK;
    /* Without filters, the block size only decides padding that is cut off again. */
    int block = found.block ? found.block : asked ? asked : has_filters ? 0 : 8;
    if (!block)
        TRY(nchwc_block_of_weights(unit, &block, error));
    if (!block)
        block = block_of_processor();
    for (graph *g = unit->graphs; g; g = g->next_in_module)
        for (node *n = g->first; n; n = n->next)
            if (is_nchwc(n, NULL) && !node_set_attribute(n, (attribute)SET_INT("block", block)))
                return fail_memory(error);
    return SARD_OK;
}
