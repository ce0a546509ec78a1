/* Which opsets a module's nodes need. A resolved node has its operator's newest form, and nearly
 * all of those forms date from opset 18 or earlier; the rest are listed here. */
#include "onnx/exporter.h"
#include "ops/core/op.h"

#include <string.h>

#define LOWEST_OPSET 18

/* A node needs at least `opset` if it is of this operator and matches the fields that are set: it
 * has the attribute, with the value `choice` if that is given, or it takes or gives one of the
 * types. A NULL operator stands for all operators. */
typedef struct change {
    int opset;
    const char *op_type, *attribute, *choice;
    type_set types;
} change;

static const change changes[] = {
    {19, .types = TYPES_FLOAT8},
    {19, "AveragePool", "dilations"},
    {19, "Cast", "saturate"},
    {19, "DequantizeLinear", .types = TYPES_HALF},
    {19, "Equal", .types = TYPE(STRING)},
    {19, "Pad", "mode", "wrap"},
    {19, "QuantizeLinear", "saturate"},
    {19, "QuantizeLinear", .types = TYPES_HALF},
    {19, "Resize", "coordinate_transformation_mode", "half_pixel_symmetric"},
    {20, "ConstantOfShape", .types = TYPE(BFLOAT16)},
    {20, "DFT"},
    {20, "GridSample"},
    {20, "IsInf", .types = TYPES_HALF},
    {20, "ReduceMax", .types = TYPE(BOOL)},
    {20, "ReduceMin", .types = TYPE(BOOL)},
    {21, .types = TYPE(INT4) | TYPE(UINT4)},
    {21, "DequantizeLinear", "block_size"},
    {21, "DequantizeLinear", .types = TYPE(INT16) | TYPE(UINT16)},
    {21, "GroupNormalization"},
    {21, "QLinearMatMul", .types = TYPES_HALF},
    {21, "QuantizeLinear", "block_size"},
    {21, "QuantizeLinear", "output_dtype"},
    {21, "QuantizeLinear", .types = TYPE(INT16) | TYPE(UINT16)},
    {22, .types = TYPE(BFLOAT16)},
    {23, .types = TYPE(FLOAT4_E2M1)},
    {23, "DequantizeLinear", "output_dtype"},
    {23, "QuantizeLinear", "precision"},
    {24, .types = TYPE(FLOAT8_E8M0)},
    {24, "Cast", "round_mode"},
    {24, "SplitToSequence", .types = TYPE(BFLOAT16)},
    {24, "TopK", .types = TYPE(BFLOAT16)},
    {25, .types = TYPE(INT2) | TYPE(UINT2)},
    {27, "Range", .types = TYPES_HALF},
};

/* The first opset of each IR version from 9 on. */
static const int ir_steps[] = {19, 21, 23, 24, 25};

static type_set types_of(const node *n) {
    type_set types = 0;
    for (int i = 0; i < n->input_count; i++)
        types |= n->inputs[i] ? (type_set)1 << n->inputs[i]->facts.type : 0;
    for (int i = 0; i < n->output_count; i++)
        types |= (type_set)1 << n->outputs[i]->facts.type;
    return types;
}

static bool applies(const change *entry, const node *n, type_set types) {
    if (entry->op_type && strcmp(entry->op_type, n->op_type) != 0)
        return false;
    if (!entry->attribute)
        return !entry->types || (entry->types & types) != 0;
    const attribute *given = node_attribute(n, entry->attribute);
    return given && (!entry->choice || (given->kind == ATTRIBUTE_STRING &&
                                        strcmp(given->string.data, entry->choice) == 0));
}

static int64_t opset_needed(const node *n) {
    if (*n->domain)
        return max_i64(n->opset, n->op->since);
    int64_t opset = max_i64(LOWEST_OPSET, n->op->since);
    type_set types = types_of(n);
    for (size_t i = 0; i < COUNT_OF(changes); i++)
        if (changes[i].opset > opset && applies(&changes[i], n, types))
            opset = changes[i].opset;
    /* Attention's seventh input, nonpad_kv_seqlen, came with opset 24. */
    return strcmp(n->op_type, "Attention") == 0 && n->input_count > 6 ? max_i64(opset, 24) : opset;
}

typedef struct import_entry {
    opset_import import;
    struct import_entry *next;
} import_entry;

static sard_status require(exporter *ex, import_entry **list, const char *domain, int64_t version) {
    while (*list && strcmp((*list)->import.domain, domain) != 0)
        list = &(*list)->next;
    if (!*list && !(*list = arena_allocate(&ex->scratch, sizeof **list)))
        return fail_memory(ex->error);
    (*list)->import = (opset_import){domain, max_i64((*list)->import.version, version)};
    return SARD_OK;
}

static sard_status require_graph(exporter *ex, import_entry **list, const graph *g) {
    for (const node *n = g->first; n; n = n->next) {
        TRY(require(ex, list, n->domain, opset_needed(n)));
        for (int i = 0; node_subgraph(n, i); i++)
            TRY(require_graph(ex, list, node_subgraph(n, i)));
    }
    return SARD_OK;
}

sard_status write_versions(exporter *ex, text *out) {
    import_entry standard = {.import = {"", LOWEST_OPSET}}, *list = &standard;
    /* Never below the file's own, which may be needed for a reason that is not listed. */
    for (size_t i = 0; i < ex->unit->opset_count; i++)
        if (!*ex->unit->opsets[i].domain)
            TRY(require(ex, &list, "", ex->unit->opsets[i].version));
    TRY(require_graph(ex, &list, ex->unit->main));
    int64_t ir_version = 8;
    for (size_t i = 0; i < COUNT_OF(ir_steps); i++)
        ir_version += standard.import.version >= ir_steps[i];
    wire_put_integer(out, MODEL_IR_VERSION, ir_version);
    for (; list; list = list->next) {
        size_t start = wire_open(out, MODEL_OPSET);
        wire_put_text(out, OPSET_DOMAIN, list->import.domain);
        wire_put_integer(out, OPSET_VERSION, list->import.version);
        wire_close(out, start);
    }
    return SARD_OK;
}
