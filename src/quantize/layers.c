#include "quantize/layers.h"

#include "base/table.h"
#include "ops/core/compose.h"
#include "quantize/activations.h"

/* A smaller table becomes float32 when the model is loaded, which needs the plain form. */
#define LEAST_TABLE (1 << 14)

/* A table this small, such as that of token types, saves nothing and reaches every token. */
#define TINY_TABLE (1 << 12)

#define ROWS_PER_TILE 16

/* An input of a node that is weights. */
typedef struct site {
    node *reader;
    int input;
    value *weights;
    weight_axes axes;
    node *block_reader; /* the matmul or Gather that can read the weights in blocks, or NULL */
} site;

static node *find_block_reader(const layer_list *list, const site *at) {
    const tensor *weights = &at->weights->facts;
    node *n = at->reader;
    if (list->wanted < PRECISION_INT8 || weights->rank != 2 || at->axes.depth < 0 ||
        weights->shape[at->axes.depth] < WEIGHT_BLOCK || tensor_count(weights) > INT32_MAX)
        return NULL;
    if (n->op == &op_gather)
        return weights->shape[1] % WEIGHT_BLOCK == 0 && tensor_count(weights) >= LEAST_TABLE ? n
                                                                                             : NULL;
    if (n->op == &op_transpose) {
        int_list perm = node_ints(n, "perm");
        const value *turned = n->outputs[0];
        n = perm.count == 0 || perm.items[0] == 1 ? value_only_reader(turned) : NULL;
        if (!n || n->op != &op_mat_mul || n->inputs[1] != turned)
            return NULL;
    } else if (at->input != 1) {
        return NULL;
    }
    return is_plain_matmul(n) && n->inputs[0]->facts.rank > 0 ? n : NULL;
}

/* Only counts if `sites` is NULL. */
static int list_sites(const layer_list *list, graph *g, site *sites, int count) {
    graph_number_nodes(g);
    for (node *n = g->first; n; n = n->next) {
        for (int i = 0; i < n->input_count; i++) {
            site at = {.reader = n, .input = i, .weights = n->inputs[i]};
            if (!weight_axes_of(n, i, &at.axes))
                continue;
            at.block_reader = find_block_reader(list, &at);
            if (sites)
                sites[count] = at;
            count++;
        }
        for (int i = 0; node_subgraph(n, i); i++)
            count = list_sites(list, node_subgraph(n, i), sites, count);
    }
    return count;
}

/* The sites lie in the module's arena. */
static site *find_sites(const layer_list *list, module *unit, int *count) {
    *count = list_sites(list, unit->main, NULL, 0);
    site *sites = arena_array(&unit->memory, (size_t)*count, sizeof *sites);
    if (sites)
        list_sites(list, unit->main, sites, 0);
    return sites;
}

/* The branches of an If often hold the same weights, which the file must still hold only once. */
static layer *find_layer(layer_list *list, table *known, const site *at) {
    struct identity {
        const void *source; /* a file, or memory */
        size_t offset;
        int64_t channel_axis, shape[MAX_RANK];
    } *key = arena_allocate(&list->memory, sizeof *key);
    if (!key)
        return NULL;
    const value *weights = at->weights;
    key->source = weights->stored.source ? weights->stored.source : weights->facts.data;
    key->offset = weights->stored.offset;
    key->channel_axis = at->axes.channel;
    for (int axis = 0; axis < weights->facts.rank; axis++)
        key->shape[axis] = weights->facts.shape[axis];
    layer *own = table_find(known, key, sizeof *key);
    if (own)
        return own;
    own = &list->layers[list->count++];
    *own = (layer){.weights = at->weights,
                   .axes = at->axes,
                   .count = tensor_count(&weights->facts),
                   .leader = own,
                   .width = list->wanted == PRECISION_INT8 ? WIDTH_INT8 : WIDTH_LOWEST,
                   .blocks = {{.bits = 4}, {.bits = 8}}};
    return table_put(known, key, sizeof *key, own) ? own : NULL;
}

static bool is_transpose_of(const tensor *turned, const tensor *rows) {
    const float *left = turned->data, *right = rows->data;
    int64_t count = rows->shape[0], depth = rows->shape[1];
    for (int64_t first = 0; first < count; first += ROWS_PER_TILE)
        for (int64_t k = 0; k < depth; k++)
            for (int64_t row = first; row < min_i64(first + ROWS_PER_TILE, count); row++)
                if (left[k * count + row] != right[row * depth + k])
                    return false;
    return true;
}

/* Exporters store a tied embedding table a second time, transposed, for the last matmul. */
static sard_status tie_table(layer_list *list, module *unit, layer *embedding, sard_error *error) {
    const tensor *rows = &embedding->weights->facts;
    for (layer *other = list->layers; other < list->layers + list->count; other++) {
        const tensor *turned = &other->weights->facts;
        if (!other->is_matmul || other->axes.channel != 1 || other->count != embedding->count ||
            turned->shape[1] != rows->shape[0] || embedding->leader != embedding)
            continue;
        TRY(value_load(unit, embedding->weights, error));
        TRY(value_load(unit, other->weights, error));
        if (is_transpose_of(turned, rows)) {
            embedding->leader = other;
            other->is_table = true;
        }
        value_unload(other->weights);
    }
    value_unload(embedding->weights);
    return SARD_OK;
}

static const histogram *input_seen(const layer_list *list, const node *n) {
    return is_integer_candidate(n) ? calibration_of(list->seen, n->owner, n->inputs[0]) : NULL;
}

sard_status layers_find(layer_list *list, module *unit, bool may_fix_ranges, sard_error *error) {
    const site *sites = find_sites(list, unit, &list->site_count);
    list->layers = arena_array(&list->memory, (size_t)list->site_count, sizeof(layer));
    list->by_site = arena_array(&list->memory, (size_t)list->site_count, sizeof(layer *));
    if (!sites || !list->layers || !list->by_site)
        return fail_memory(error);
    table known = {.memory = &list->memory};
    for (int i = 0; i < list->site_count; i++) {
        const node *n = sites[i].reader;
        layer *own = list->by_site[i] = find_layer(list, &known, &sites[i]);
        if (!own)
            return fail_memory(error);
        own->is_table |= sites[i].block_reader && n->op == &op_gather;
        own->is_matmul |= sites[i].block_reader && n->op != &op_gather;
        own->is_convolution |= n->op == &op_conv;
        if (n->op == &op_gather && own->count < TINY_TABLE && list->wanted >= PRECISION_INT8)
            own->width = WIDTH_FLOAT32;
        if (!input_seen(list, n))
            continue;
        own->importance = calibration_squares(list->seen, n->inputs[0]);
        if (may_fix_ranges)
            own->width = WIDTH_LOWEST;
    }
    for (layer *own = list->layers; own < list->layers + list->count; own++)
        if (own->is_table && !own->is_matmul)
            TRY(tie_table(list, unit, own, error));
    /* The errors of a tied table reach the logits directly. */
    for (layer *own = list->layers; own < list->layers + list->count; own++)
        if (own->is_table && own->is_matmul)
            own->width = WIDTH_INT8;
    return SARD_OK;
}

width layer_next_width(const layer *own) {
    return own->width == WIDTH_INT8 && !own->is_matmul ? WIDTH_FLOAT32 : (width)(own->width + 1);
}

/* int8's lowest width is only for the nodes that fix_ranges has converted. */
static width width_of(const layer_list *list, const layer *own) {
    own = own->leader;
    if (own->is_left_out)
        return WIDTH_FLOAT32;
    return own->width == WIDTH_LOWEST && list->wanted == PRECISION_INT8 ? WIDTH_INT8 : own->width;
}

static sard_status fix_ranges(layer_list *list, graph *g, const site *sites, int *count,
                              sard_error *error) {
    node **chosen = arena_array(&g->module->memory, (size_t)list->site_count, sizeof(node *));
    if (!chosen)
        return fail_memory(error);
    size_t chosen_count = 0;
    for (int i = 0; i < list->site_count; i++) {
        const layer *own = list->by_site[i]->leader;
        if (own->width == WIDTH_LOWEST && !own->is_left_out && input_seen(list, sites[i].reader))
            chosen[chosen_count++] = sites[i].reader;
    }
    return quantize_activations(g, chosen, chosen_count, list->seen, count, error);
}

static sard_status convert_in_blocks(layer_list *list, const site *at, layer *own, int *count,
                                     sard_error *error) {
    width wanted = width_of(list, own);
    node *n = at->block_reader;
    block_matrix *matrix = &own->blocks[wanted != WIDTH_LOWEST];
    for (;; matrix++) {
        if (wanted == WIDTH_FLOAT32 || matrix == own->blocks + COUNT_OF(own->blocks))
            return SARD_OK;
        if (!matrix->codes.data) {
            TRY(value_load(n->owner->module, at->weights, error));
            TRY(blocks_round(&at->weights->facts, at->axes, own->importance, list->pool,
                             list->memory.account, matrix, error));
            value_unload(at->weights);
        }
        if (matrix->is_close)
            break;
    }
    builder b = builder_before(n, error);
    value *result = n->op == &op_gather
                        ? blocks_gather(&b, matrix, n->inputs[1], own->is_matmul)
                        : blocks_multiply(&b, matrix, n->inputs[0], wanted != WIDTH_WEIGHT_ONLY);
    if (node_input(n, 2))
        result = BUILD(&b, op_add, result, n->inputs[2]);
    TRY(build_replace(&b, n, result));
    if (at->reader != n)
        graph_remove_node(at->reader);
    ++*count;
    return SARD_OK;
}

static sard_status round_plainly(builder *b, const site *at, sard_type type, plain_matrix *matrix) {
    if (matrix->is_tried)
        return SARD_OK;
    TRY(value_load(b->owner->module, at->weights, b->error));
    TRY(weights_convert(b, &at->weights->facts, at->axes, type, NULL, &matrix->form));
    value_unload(at->weights);
    matrix->is_tried = true;
    if (matrix->form.codes)
        matrix->codes = tensor_share(&matrix->form.codes->facts);
    if (matrix->form.scales)
        matrix->scales = tensor_share(&matrix->form.scales->facts);
    matrix->form.codes = matrix->form.scales = NULL;
    return SARD_OK;
}

/* Returns the value's earliest reader, or NULL if the value is an output of the graph. */
static node *first_reader(const graph *g, const value *v) {
    node *first = NULL;
    for (const use *entry = v->uses; entry; entry = entry->next) {
        if (entry->reader == g->results)
            return NULL;
        if (!first || entry->reader->position < first->position)
            first = entry->reader;
    }
    return first;
}

static sard_status convert_plainly(layer_list *list, const site *at, layer *own, int *count,
                                   sard_error *error) {
    static const sard_type types[] = {[PRECISION_FP16] = SARD_FLOAT16,
                                      [PRECISION_BF16] = SARD_BFLOAT16,
                                      [PRECISION_FP8] = SARD_FLOAT8_E4M3FN,
                                      [PRECISION_INT4] = SARD_INT4};
    width wanted = width_of(list, own);
    if (wanted == WIDTH_FLOAT32)
        return SARD_OK;
    builder b = builder_before(at->reader, error);
    b.name = at->weights->name;
    plain_matrix *matrix = own->plain;
    if (wanted == WIDTH_LOWEST)
        TRY(round_plainly(&b, at, types[list->wanted], matrix));
    if (list->wanted >= PRECISION_INT8 && (wanted != WIDTH_LOWEST || !matrix->codes.data))
        TRY(round_plainly(&b, at, SARD_INT8, ++matrix));
    if (!matrix->codes.data || !(b.before = first_reader(b.owner, at->weights)))
        return SARD_OK;
    converted_weights form = matrix->form;
    form.codes = weights_share(&b, &matrix->codes);
    form.scales = weights_share(&b, &matrix->scales);
    TRY(b.status);
    value *wide = weights_to_float32(&b, &form);
    TRY(b.status);
    value_replace(at->weights, wide);
    ++*count;
    return SARD_OK;
}

static bool is_unconverted(const site *at) {
    return at->reader->owner && at->reader->inputs[at->input] == at->weights;
}

/* The plain form comes last, because it replaces the weights for all their readers. */
sard_status layers_apply(layer_list *list, module *unit, int *count, sard_error *error) {
    int site_count;
    const site *sites = find_sites(list, unit, &site_count);
    if (!sites)
        return fail_memory(error);
    if (site_count != list->site_count)
        return fail(error, SARD_IO_ERROR, "the model changed while it was being converted");
    *count = 0;
    if (list->wanted == PRECISION_INT8)
        TRY(fix_ranges(list, unit->main, sites, count, error));
    for (int i = 0; i < site_count; i++)
        if (sites[i].block_reader && is_unconverted(&sites[i]))
            TRY(convert_in_blocks(list, &sites[i], list->by_site[i]->leader, count, error));
    for (int i = 0; i < site_count; i++)
        if (!sites[i].block_reader && is_unconverted(&sites[i]))
            TRY(convert_plainly(list, &sites[i], list->by_site[i], count, error));
    return SARD_OK;
}

void layers_destroy(layer_list *list) {
    for (int i = 0; i < list->count; i++) {
        layer *own = &list->layers[i];
        for (size_t form = 0; form < COUNT_OF(own->blocks); form++) {
            blocks_release(&own->blocks[form]);
            tensor_release(&own->plain[form].codes);
            tensor_release(&own->plain[form].scales);
        }
    }
    arena_destroy(&list->memory);
}
