/* Runs a chain of epilogue operations in one pass. */
#include "gpu/steps/steps.h"

void gpu_strides_like_inputs(const tensor *y, const gpu_task *work, int64_t *strides) {
    tensor dense = *y;
    tensor_set_dense_strides(&dense);
    const tensor *model = &dense;
    for (int i = MAX_POINTERS - 1; i > 0; i--)
        if (work->tensors[i] && tensor_same_shape(work->tensors[i], y))
            model = work->tensors[i];
    strides_like(y, model, strides);
}

void gpu_emit_chain(binder *b, gpu_task *work, elementwise_arguments *arguments) {
    arguments->y.type = gpu_type_of(work->tensors[0]);
    gpu_space space;
    gpu_measure(MAX_POINTERS, work->tensors, &space, arguments->strides);
    arguments->space = gpu_in_fours(space);
    work->groups = groups_for(arguments->space.items.count);
    gpu_emit(b, work, arguments, sizeof *arguments);
}

static bool starts_chain(const node *n, epilogue *chain) {
    *chain = (epilogue){.count = 1};
    return holds_type(node_input(n, 0), GPU_FLOATS) &&
           epilogue_describe_in(n->inputs[0]->facts.type, n, 0, &chain->ops[0]);
}

static sard_status chain_bind(binder *b, const step *s) {
    epilogue chain;
    if (s->parameters)
        chain = *(const epilogue *)s->parameters;
    else
        starts_chain(s->nodes[0], &chain);
    gpu_task work = {.kernel = KERNEL_elementwise,
                     .tensors = {NULL, binder_read(b, s->nodes[0]->inputs[0])}};
    elementwise_arguments arguments = {.x.type = gpu_type_of(work.tensors[1])};
    int count = 0; /* each operation is one node */
    for (; count < chain.count; count++) {
        const value *operand = epilogue_operand(s, &chain.ops[count]);
        if (operand && work.tensors[MAX_POINTERS - 1]) {
            decline_fusion(s->kind->name, s->nodes[count], "the kernel takes no more operands");
            break;
        }
        gpu_add_epilogue_op(&arguments.epilogue, &chain.ops[count], binder_read(b, operand), &work);
    }
    const value *result = s->nodes[count - 1]->outputs[0];
    int64_t strides[MAX_RANK];
    gpu_strides_like_inputs(binder_peek(b, result), &work, strides);
    gpu_write_result(b, result, strides, &arguments.epilogue, &work);
    work.flops = (double)tensor_count(work.tensors[0]) * count;
    gpu_emit_chain(b, &work, &arguments);
    return binder_bind_unfused(b, s, count);
}

static bool chain_accepts(const node *n) {
    epilogue chain;
    return starts_chain(n, &chain);
}

static sard_status chain_claim(preparer *p, node *n) {
    epilogue chain;
    if (!starts_chain(n, &chain))
        return SARD_OK;
    step *s = preparer_add_step(p, &gpu_elementwise.base, n, sizeof chain);
    if (!s)
        return fail_memory(p->error);
    *(epilogue *)s->parameters = chain;
    return epilogue_extend(p, s, s->parameters);
}

const gpu_step_kind gpu_elementwise = {.base = {.name = "elementwise",
                                                .claim = chain_claim,
                                                .accepts = chain_accepts,
                                                .bind = gpu_bind,
                                                .reads_narrow = true},
                                       .bind = chain_bind,
                                       .knows = epilogue_knows};
