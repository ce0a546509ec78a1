/* What the CPU's step kinds share. To add one, define `const step_kind cpu_NAME` and name it in
 * step_list.h. */
#ifndef CPU_STEPS_H
#define CPU_STEPS_H

#include "cpu/elementwise/epilogue_bind.h"
#include "ops/core/registry.h"

#define STEP_KIND(name) extern const step_kind cpu_##name;
#include "cpu/step_list.h"
#undef STEP_KIND

void cpu_bind_copy(binder *b, const provider *cpu, const tensor *to, const tensor *from);

/* preparer_pack for the float32 weights of a matmul or convolution, into a block of `floats`. */
sard_status pack_float_weights(preparer *p, value *weights, const void *form, size_t form_size,
                               int64_t floats, int32_t *number, void **data);

static inline bool is_float32(const value *v) {
    return v && v->facts.kind == SARD_KIND_TENSOR && v->facts.type == SARD_FLOAT32;
}

/* The node's `axis`, counted from the first of input 0. The shape rule has checked it. */
static inline int bound_axis(binder *b, const node *n) {
    int axis = (int)node_int(n, "axis");
    return axis < 0 ? axis + binder_peek(b, n->inputs[0])->rank : axis;
}

/* The grain for parallel_ranges over `count` items that each take about as long as streaming `cost`
 * floats. Work too small to share is one range. Results must not depend on it. */
static inline int64_t grain_for(int64_t count, int64_t cost, int threads) {
    int64_t least = divide_up(8192, max_i64(cost, 1)), most = divide_up(1 << 20, max_i64(cost, 1));
    return clamp_i64(divide_up(count, threads > 1 ? 4 * (int64_t)threads : 1), least, most);
}

/* binder_emit for a task that is one parallel_ranges. `count` and `cost` are as for grain_for. */
void emit_ranges(binder *b, const char *kernel, parallel_range_task *body, const void *arguments,
                 size_t size, int64_t count, int64_t cost, double flops);

#endif
