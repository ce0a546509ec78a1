#include "gpu/gpu.h"

#include "gpu/steps/image.h"
#include "gpu/steps/quantized/quantized.h"
#include "gpu/tactics/choices.h"

/* The step kinds, in order of preference. */
static const step_kind *const kinds[] = {
    &gpu_integer_matmul.base,
    &gpu_weight_only.base,
    &gpu_embedding.base,
    &gpu_dynamic_quantize.base,
    &gpu_attention.base,
    &gpu_rotary_embedding.base,
    &gpu_tensor_scatter.base,
    &gpu_conv.base,
    &gpu_matmul_kind.base,
    &gpu_pool.base,
    &gpu_reduce.base,
    &gpu_normalize.base,
    &gpu_softmax.base,
    &gpu_elementwise.base,
    &gpu_map.base,
    &gpu_gather.base,
    &gpu_concat.base,
    &gpu_channels.base,
    &gpu_scan.base,
    &gpu_top_k.base,
    &gpu_scatter.base,
    &gpu_triangle.base,
    &gpu_recurrent.base,
    &gpu_conv_transpose.base,
    &gpu_resize.base,
    &gpu_pad.base,
    &gpu_depth_to_space.base,
    &gpu_grid_sample.base,
    &gpu_roi_align.base,
    &gpu_affine_grid.base,
    &gpu_col2im.base,
    &gpu_deform_conv.base,
    &gpu_max_unpool.base,
    &gpu_one_hot.base,
    &gpu_reverse_sequence.base,
    &gpu_fourier.base,
    &gpu_causal_conv.base,
    &gpu_linear_attention.base,
    &gpu_convert.base,
    NULL,
};

bool gpu_knows(const gpu_step_kind *kind, const op_definition *op) {
    for (size_t i = 0; i < COUNT_OF(kind->ops); i++)
        if (kind->ops[i] == op)
            return true;
    return kind->knows && kind->knows(op);
}

static const char *why_not(const node *n) {
    bool is_known = false;
    for (const step_kind *const *kind = kinds; *kind; kind++)
        is_known |= gpu_knows((const gpu_step_kind *)*kind, n->op);
    if (!is_known)
        return "the GPU provider has no kernel for this operator";
    for (int i = 0; i < n->input_count; i++)
        if (n->inputs[i] && !holds_type(n->inputs[i], GPU_FLOATS))
            return "the GPU provider's kernel does not take these element types";
    return "the GPU provider's kernel does not take this rank, these attributes or these outputs";
}

sard_status gpu_provider_open(const gpu_device *gpu, provider *result, sard_error *error) {
    *result = (provider){.name = gpu->base.provider_name,
                         .kinds = kinds,
                         .bind_copy = gpu_bind_copy,
                         .device = &gpu->base,
                         .why_not = why_not};
    return gpu->load_kernels(gpu, error);
}

void gpu_force_tactic(program *prepared, tactic_number tactic, int variant) {
    tactic_table *choices = prepared->accelerator->tactics;
    if (choices)
        *choices = (tactic_table){.gpu = gpu_of(prepared->accelerator),
                                  .excluded = ~(1U << tactic),
                                  .is_forced = true,
                                  .default_variant = variant};
}

sard_status gpu_bind_elsewhere(binder *b, const step *s, const char *reason) {
    if (reason)
        decline_fusion(s->kind->name, s->nodes[0], reason);
    return s->node_count > 1 ? binder_bind_unfused(b, s, 0) : binder_bind_plain(b, s->nodes[0]);
}

static bool all_fit(binder *b, value *const *values, int count) {
    for (int i = 0; i < count; i++) {
        const tensor *t = binder_peek(b, values[i]);
        if (t && (t->rank > SPACE_RANK || tensor_count(t) > GPU_MAX_ELEMENTS))
            return false;
    }
    return true;
}

sard_status gpu_bind(binder *b, const step *s) {
    for (int k = 0; k < s->node_count; k++) {
        const node *n = s->nodes[k];
        if (!all_fit(b, n->inputs, n->input_count) || !all_fit(b, n->outputs, n->output_count))
            return gpu_bind_elsewhere(b, s, "a value has too many axes or elements");
        if (tensor_count(binder_peek(b, n->outputs[0])) == 0)
            return gpu_bind_elsewhere(b, s, "a result is empty");
    }
    return ((const gpu_step_kind *)s->kind)->bind(b, s);
}
