/* The tactics of attention on Sard's own kernels. */
#include "gpu/tactics/attention.h"

#include "base/checked.h"

#include <string.h>

gpu_launch attention_tiled_launch(const gpu_matmul *work) {
    const attention_arguments *p = &work->attention;
    return (gpu_launch){.kernel = KERNEL_attention,
                        .groups = (uint32_t)(work->attention_batches * divide_up(p->queries, 64) *
                                             divide_up(p->value_size, 64))};
}

/* Its `groups` are 0 if the device has no kernel for these factors and heads. */
static gpu_launch flash_launch(const gpu_device *gpu, const gpu_matmul *work) {
    const attention_arguments *p = &work->attention;
    int type = p->matrices[1].type;
    int64_t size = max_i64(p->depth, p->value_size);
    if (p->matrices[2].type != type || p->matrices[3].type != type || size > 128)
        return (gpu_launch){0};
    for (gpu_kernel kernel = size > 64 ? KERNEL_flash_128_sm75 : KERNEL_flash_64_sm75;
         kernel <= KERNEL_flash_128_bfloat16; kernel++)
        if (gpu_can_multiply(gpu, kernel, type))
            return (gpu_launch){
                .kernel = kernel,
                .groups = (uint32_t)(work->attention_batches * divide_up(p->queries, FLASH_SIDE))};
    return (gpu_launch){0};
}

static sard_status launch(stream *queue, gpu_launch pass, const gpu_matmul *work,
                          sard_error *error) {
    pass.arguments = &work->attention;
    pass.argument_size = sizeof work->attention;
    memcpy(pass.pointers, work->pointers, sizeof pass.pointers);
    return ((const gpu_device *)queue->owner)->launch(queue, &pass, error);
}

static bool tiled_accepts(const gpu_device *gpu, const gpu_matmul *work, size_t *workspace) {
    (void)gpu, (void)work;
    *workspace = 0;
    return true;
}

static sard_status tiled_run(stream *queue, const gpu_matmul *work, sard_error *error) {
    return launch(queue, attention_tiled_launch(work), work, error);
}

const gpu_tactic tiled_attention_tactic = {.accepts = tiled_accepts, .run = tiled_run};

static bool flash_accepts(const gpu_device *gpu, const gpu_matmul *work, size_t *workspace) {
    *workspace = 0;
    return flash_launch(gpu, work).groups > 0;
}

static sard_status flash_run(stream *queue, const gpu_matmul *work, sard_error *error) {
    return launch(queue, flash_launch((const gpu_device *)queue->owner, work), work, error);
}

static const char *flash_name(const gpu_device *gpu, const gpu_matmul *work) {
    return gpu_kernels[flash_launch(gpu, work).kernel].symbol + strlen("sard_");
}

const gpu_tactic flash_attention_tactic = {
    .accepts = flash_accepts, .run = flash_run, .kernel_name = flash_name};
