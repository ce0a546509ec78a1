/* MatMulNBits, and a MatMul or Gemm whose B is a DequantizeLinear or a Cast of constants of at most
 * 8 bits. The weights stay that narrow on the device.
 *
 * With few rows, the time goes into reading the weights and into launches. So one step takes up to
 * three products of one input, such as the query, key and value, or else the two products of a
 * gated feed-forward layer with the activation and the Mul that join them. */
#include "gpu/steps/quantized/quantized.h"

#include "gpu/tactics/tiles.h"
#include "ops/quantized/mat_mul_nbits.h"
#include "plan/device/constants.h"

enum {
    FEW_ROWS = 16,
    FEW_ROWS_BESIDE_TENSOR_CORES = 8,
    MOST_READERS = 8,     /* of an input, that are searched for more products */
    ACCURACY_BFLOAT16 = 3 /* MatMulNBits' accuracy_level from which factors may be bfloat16 */
};

typedef struct packed_product {
    const tensor *packed;
    gpu_weights layout;
    int columns;
    int place; /* of the product among the step's nodes */
} packed_product;

typedef struct weight_only_parameters {
    packed_product products[MOST_MATRICES];
    int count;
    bool is_gated;  /* the products are the one that the gate multiplies, and the gate's */
    epilogue chain; /* of the last product, from which its places count */
} weight_only_parameters;

/* Binding -------------------------------------------------------------------------------------- */

/* The nodes of one product and its epilogue. */
static step part_of(const step *s, int number) {
    const weight_only_parameters *parameters = s->parameters;
    int place = parameters->products[number].place;
    step part = *s;
    part.nodes += place;
    part.node_count = number == parameters->count - 1 ? s->node_count - place : 1;
    return part;
}

static void emit_gemv(binder *b, gpu_task *work, weight_only_gemv_arguments *arguments) {
    int64_t across = 0, columns = 0;
    for (int i = 0; i < MOST_MATRICES; i++) {
        across += divide_up(arguments->columns[i], (int64_t)PANEL_COLUMNS << !arguments->is_gated);
        columns += (int64_t)arguments->columns[i] << arguments->is_gated;
        if (arguments->columns[i] > 0)
            arguments->y_types[i] = gpu_type_of(work->tensors[RESULT_OF(i)]);
    }
    arguments->x_type = gpu_type_of(work->tensors[1]);
    work->kernel = arguments->rows == 1 ? KERNEL_weight_only_gemv_1 : KERNEL_weight_only_gemv_4;
    work->groups = across * divide_up(arguments->rows, 4);
    work->flops = 2 * (double)columns * arguments->rows * arguments->weights.depth;
    gpu_emit(b, work, arguments, sizeof *arguments);
}

/* The 16-bit type in which tensor cores may multiply the product, or GPU_FLOAT32. Unlike float16,
 * bfloat16 has the range of a float32 input, and it rounds no more than a block of int8 does. */
static gpu_type factor_type_of(const step *s, const node *n, const tensor *x) {
    gpu_type type = gpu_type_of(x);
    if (type == GPU_FLOAT32 && node_int(n, "accuracy_level") >= ACCURACY_BFLOAT16)
        type = GPU_BFLOAT16;
    int architecture = gpu_of(s->provider)->architecture;
    return gpu_allows_tensor_cores(s) && architecture >= (type == GPU_BFLOAT16 ? 80 : 75)
               ? type
               : GPU_FLOAT32;
}

static bool has_few_rows(const step *s, const node *n, const tensor *x, int64_t rows) {
    return rows <=
           (factor_type_of(s, n, x) == GPU_FLOAT32 ? FEW_ROWS : FEW_ROWS_BESIDE_TENSOR_CORES);
}

static void emit_gemm(binder *b, const step *s, const node *n, gpu_task *work,
                      weight_only_gemm_arguments *arguments) {
    matmul_arguments *product = &arguments->product;
    product->depth = product->a_row_stride = arguments->weights.depth;
    product->a_depth_stride = product->b_depth_stride = product->batches.count = 1;
    product->a_type = gpu_type_of(work->tensors[1]);
    product->y_type = gpu_type_of(work->tensors[0]);
    work->flops = 2 * (double)tensor_count(work->tensors[0]) * product->depth;
    gpu_type factor_type = factor_type_of(s, n, work->tensors[1]);
    if (factor_type != GPU_FLOAT32 && gpu_emit_weight_only_mma(b, s, work, arguments, factor_type))
        return;
    work->kernel = KERNEL_weight_only_gemm;
    work->groups = tiles_choose_small(gpu_of(s->provider), product);
    gpu_emit_in_parts(b, work, product, false, arguments, sizeof *arguments);
}

/* Returns the number of fused nodes. */
static int bind_epilogue(binder *b, const step *part, const epilogue *chain, gpu_epilogue *result,
                         gpu_task *work) {
    const node *n = part->nodes[0];
    tensor y = *binder_peek(b, n->outputs[0]);
    tensor_set_dense_strides(&y);
    if (n->op == &op_mat_mul_nbits && node_input(n, NBITS_BIAS))
        gpu_add_epilogue_op(result, &(epilogue_op){.code = EPILOGUE_ADD},
                            binder_read_dense(b, n->inputs[NBITS_BIAS]), work)
            ->column_stride = 1;
    step alone = *part;
    alone.node_count = 1;
    return y.rank > SPACE_RANK
               ? gpu_bind_epilogue(b, &alone, &(epilogue){0}, y.strides, y.rank - 1, result, work)
               : gpu_bind_epilogue(b, part, chain, y.strides, y.rank - 1, result, work);
}

static sard_status bind_alone(binder *b, const step *s, int number, int rows) {
    const weight_only_parameters *parameters = s->parameters;
    const packed_product *own = &parameters->products[number];
    step part = part_of(s, number);
    const node *n = part.nodes[0];
    if (rows == 0) {
        binder_write(b, n->outputs[0], NULL);
        return binder_bind_unfused(b, &part, 1);
    }
    gpu_task work = {
        .tensors = {NULL, binder_read_dense(b, n->inputs[0]), binder_read_packed(b, own->packed)}};
    gpu_epilogue chain = {0};
    int fused_nodes = bind_epilogue(
        b, &part, number == parameters->count - 1 ? &parameters->chain : &(epilogue){0}, &chain,
        &work);
    if (has_few_rows(s, n, work.tensors[1], rows))
        emit_gemv(b, &work,
                  &(weight_only_gemv_arguments){.weights = own->layout,
                                                .rows = rows,
                                                .columns = {own->columns},
                                                .epilogue = chain});
    else
        emit_gemm(b, s, n, &work,
                  &(weight_only_gemm_arguments){
                      .product = {.rows = rows, .columns = own->columns, .epilogue = chain},
                      .weights = own->layout});
    return binder_bind_unfused(b, &part, fused_nodes);
}

static sard_status bind_together(binder *b, const step *s, int rows) {
    const weight_only_parameters *parameters = s->parameters;
    const packed_product *products = parameters->products;
    weight_only_gemv_arguments arguments = {
        .weights = products[0].layout, .rows = rows, .is_gated = parameters->is_gated};
    gpu_task work = {
        .tensors = {NULL, binder_read_dense(b, s->nodes[products[0].place]->inputs[0])}};
    for (int i = 0; i < parameters->count; i++) {
        const packed_product *own = &products[parameters->is_gated ? 1 - i : i];
        work.tensors[WEIGHTS_OF(i)] = binder_read_packed(b, own->packed);
        if (!parameters->is_gated) {
            arguments.columns[i] = own->columns;
            work.tensors[RESULT_OF(i)] = binder_write(b, s->nodes[own->place]->outputs[0], NULL);
        }
    }
    if (parameters->is_gated) {
        arguments.columns[0] = products[0].columns;
        gpu_add_epilogue_op(&arguments.epilogue, &parameters->chain.ops[0], NULL, &work);
        work.tensors[0] = binder_write(b, step_last_node(s)->outputs[0], NULL);
    }
    emit_gemv(b, &work, &arguments);
    return SARD_OK;
}

/* The products of a step have one depth, from which their panels' other sizes follow. */
static bool same_layout(const gpu_weights *x, const gpu_weights *y) {
    return x->type == y->type && x->block_shift == y->block_shift &&
           x->scale_type == y->scale_type && x->zero_size == y->zero_size &&
           (x->zero_size > 0 || x->zero == y->zero);
}

static sard_status weight_only_bind(binder *b, const step *s) {
    const weight_only_parameters *parameters = s->parameters;
    const packed_product *products = parameters->products;
    const node *first = s->nodes[products[0].place];
    const tensor *x = binder_peek(b, first->inputs[0]);
    int rows = (int)(tensor_count(x) / products[0].layout.depth);
    bool is_one_launch = parameters->count > 1 && rows > 0 && has_few_rows(s, first, x, rows);
    for (int i = 0; i < parameters->count; i++) {
        TRY(gpu_check_packed_sizes(b, s->nodes[products[i].place]));
        is_one_launch &= same_layout(&products[i].layout, &products[0].layout);
    }
    if (is_one_launch)
        return bind_together(b, s, rows);
    for (int i = 0; i < parameters->count; i++)
        TRY(bind_alone(b, s, i, rows));
    return SARD_OK;
}

/* Claiming ------------------------------------------------------------------------------------- */

typedef struct candidate {
    node *product, *widening; /* MatMulNBits has no node that widens */
    quantized_matrix matrix;
} candidate;

/* Whether the node is a free weight-only product. Accepts NULL. */
static bool describe(const preparer *p, node *n, candidate *found) {
    if (!preparer_is_free(p, n) || n->output_count != 1 || !holds_type(n->outputs[0], GPU_FLOATS) ||
        n->outputs[0]->facts.rank < 0)
        return false;
    *found = (candidate){.product = n};
    compressed_weight weight;
    if (n->op == &op_mat_mul_nbits && !node_input(n, NBITS_GROUPS)) {
        found->matrix = matrix_of_nbits(n);
    } else if ((n->op == &op_mat_mul || n->op == &op_gemm) &&
               preparer_is_free(p, found->widening = n->inputs[1]->producer) &&
               preparer_follower(p, n->inputs[1]) == n &&
               compressed_weight_describe(found->widening, &weight) &&
               compressed_weight_suits(&weight, n)) {
        found->matrix = matrix_of_weight(&weight, node_int(n, "transB"));
    } else {
        return false;
    }
    return gpu_can_pack_weights(&found->matrix);
}

/* Whether the node only multiplies. */
static bool is_bare(const node *n) {
    return n->op == &op_mat_mul || (n->op == &op_mat_mul_nbits && !node_input(n, NBITS_BIAS));
}

static bool is_sibling(const preparer *p, node *n, const candidate *first, candidate *found) {
    return n != first->product && describe(p, n, found) && is_bare(n) &&
           n->inputs[0] == first->product->inputs[0] && found->matrix.depth == first->matrix.depth;
}

/* The free node that alone reads the first output of `n`, if it is an activation. */
static node *activation_after(const preparer *p, const node *n) {
    node *next = preparer_follower(p, n->outputs[0]);
    epilogue_op op;
    return next && next->inputs[0] == n->outputs[0] &&
                   epilogue_describe_in(n->outputs[0]->facts.type, next, 0, &op) && op.operand < 0
               ? next
               : NULL;
}

/* Finds activation(x G) * (x U), from either product. Lists U first. */
static bool find_gate(const preparer *p, candidate *found) {
    const node *activation = activation_after(p, found->product);
    const value *own = (activation ? activation : found->product)->outputs[0];
    const node *mul = preparer_follower(p, own);
    const value *other = mul && mul->op == &op_mul ? mul->inputs[mul->inputs[0] == own] : NULL;
    if (!other || !other->producer || other->use_count != 1)
        return false;
    node *sibling = other->producer;
    if (!activation) {
        sibling = node_input(sibling, 0) ? sibling->inputs[0]->producer : NULL;
        if (!sibling || activation_after(p, sibling) != other->producer)
            return false;
    }
    candidate second;
    if (!is_sibling(p, sibling, found, &second) || second.matrix.columns != found->matrix.columns)
        return false;
    found[1] = activation ? found[0] : second;
    found[0] = activation ? second : found[0];
    return true;
}

/* An epilogue saves as many launches as joining the product to others does. */
static bool has_no_epilogue(const preparer *p, const node *n) {
    const node *next = preparer_follower(p, n->outputs[0]);
    return !next || !epilogue_knows(next->op);
}

static int find_siblings(const preparer *p, candidate *found) {
    const value *x = found->product->inputs[0];
    if (!has_no_epilogue(p, found->product) || x->use_count > MOST_READERS)
        return 1;
    int count = 1;
    for (const use *entry = x->uses; entry && count < MOST_MATRICES; entry = entry->next)
        count +=
            is_sibling(p, entry->reader, found, &found[count]) && has_no_epilogue(p, entry->reader);
    return count;
}

static sard_status take_product(preparer *p, step *s, const candidate *found,
                                packed_product *result) {
    node *nodes[] = {found->widening, found->product};
    for (size_t i = 0; i < COUNT_OF(nodes); i++)
        if (preparer_is_free(p, nodes[i]))
            TRY(preparer_take(p, s, nodes[i]));
    result->place = s->node_count - 1;
    result->columns = (int)found->matrix.columns;
    return gpu_place_weights(p, &found->matrix, &result->layout, &result->packed);
}

static sard_status take_epilogue(preparer *p, step *s) {
    weight_only_parameters *parameters = s->parameters;
    epilogue *chain = &parameters->chain;
    int place = s->node_count - 1;
    if (parameters->is_gated) {
        for (; chain->count < 2; chain->count++) {
            const value *running = step_last_node(s)->outputs[0];
            node *next = running->uses->reader;
            epilogue_describe_in(running->facts.type, next, (int)(running->uses - next->uses),
                                 &chain->ops[chain->count]);
            chain->ops[chain->count].node = s->node_count - place;
            TRY(preparer_take(p, s, next));
        }
        return SARD_OK;
    }
    if (s->nodes[place]->op == &op_gemm)
        epilogue_of_gemm(s->nodes[place], chain);
    int own_ops = chain->count;
    TRY(epilogue_extend(p, s, chain));
    for (int i = own_ops; i < chain->count; i++)
        chain->ops[i].node -= place;
    return SARD_OK;
}

/* A node that widens weights is offered before its product is. */
static sard_status weight_only_claim(preparer *p, node *n) {
    candidate found[MOST_MATRICES];
    bool widens = n->op == &op_dequantize_linear || n->op == &op_cast;
    if (!describe(p, widens ? preparer_follower(p, n->outputs[0]) : n, found) ||
        (widens && found->widening != n))
        return SARD_OK;
    bool may_join = p->fuses && is_bare(found->product);
    bool is_gated = may_join && find_gate(p, found);
    int count = is_gated ? 2 : may_join ? find_siblings(p, found) : 1;
    step *s = preparer_add_step(p, &gpu_weight_only.base,
                                found->widening ? found->widening : found->product,
                                sizeof(weight_only_parameters));
    if (!s)
        return fail_memory(p->error);
    weight_only_parameters *parameters = s->parameters;
    *parameters = (weight_only_parameters){.count = count, .is_gated = is_gated};
    int earliest = found->product->position;
    for (int i = 0; i < count; i++) {
        TRY(take_product(p, s, &found[i], &parameters->products[i]));
        earliest = (int)min_i64(earliest, found[i].product->position);
    }
    if (count == 1 || is_gated)
        return take_epilogue(p, s);
    s->position = earliest; /* the products need only their input, but their readers need them */
    return SARD_OK;
}

const gpu_step_kind gpu_weight_only = {
    .base = {.name = "weight_only_mat_mul", .claim = weight_only_claim, .bind = weight_only_bind},
    .ops = {&op_mat_mul_nbits}};
