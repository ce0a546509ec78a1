#include "cpu/steps.h"

#include <string.h>

typedef struct range_loop {
    parallel_range_task *body;
    const void *arguments;
    int64_t count, cost;
} range_loop;

static sard_status run_ranges(const void *arguments, op_runtime *runtime, sard_error *error) {
    (void)error;
    const range_loop *loop = arguments;
    int64_t grain = grain_for(loop->count, loop->cost, runtime->pool->threads);
    parallel_ranges(runtime->pool, loop->count, grain, loop->body, loop->arguments);
    return SARD_OK;
}

void emit_ranges(binder *b, const char *kernel, parallel_range_task *body, const void *arguments,
                 size_t size, int64_t count, int64_t cost, double flops) {
    void *copy = binder_allocate(b, 1, size);
    if (!copy)
        return;
    range_loop loop = {
        .body = body, .arguments = memcpy(copy, arguments, size), .count = count, .cost = cost};
    binder_emit(b, kernel, run_ranges, &loop, sizeof loop, flops);
}
