/* A tactic is one way to compute a matmul or a convolution. The shared tiled kernel can run them
 * all. A driver may offer others, which are used where autotuning finds them right and faster. */
#ifndef GPU_TACTICS_TACTIC_H
#define GPU_TACTICS_TACTIC_H

#include "gpu/driver.h"

typedef enum tactic_number {
    TACTIC_TILED,
    TACTIC_MMA,
    TACTIC_CUBLASLT,
    TACTIC_CUDNN,
    TACTIC_COUNT
} tactic_number;

static const char *const tactic_names[TACTIC_COUNT] = {"tiled", "mma", "cublaslt", "cudnn"};

/* The pointers are as for matmul_arguments, whose `parts` each tactic sets for itself. */
typedef struct gpu_matmul {
    matmul_arguments arguments;
    bool is_convolution;
    bool allows_tf32;
    int variant; /* which of the tactic's variants is meant */
    void *pointers[MAX_POINTERS];
    void *workspace; /* aligned to DEVICE_ALIGNMENT */
} gpu_matmul;

/* Whether the factors, the result and the epilogue's operands are all float32 or all float16. */
static inline bool has_one_type(const matmul_arguments *p) {
    for (int i = 0; i < p->epilogue.count; i++)
        if (p->epilogue.ops[i].operand >= 0 && p->epilogue.ops[i].type != p->y_type)
            return false;
    return p->a_type == p->y_type && p->b_type == p->y_type && p->y_type <= GPU_FLOAT16;
}

typedef struct gpu_tactic {
    /* The number of its variants, such as tile sizes or a library's suggestions, where it has
     * several. Variant 0 is its best guess, and takes every matmul that another one takes. */
    int variant_count;
    /* Whether it takes the matmul, and with how many bytes of workspace. It reads no pointer. */
    bool (*accepts)(const gpu_device *gpu, const gpu_matmul *work, size_t *workspace);
    /* Queues the work. SARD_UNSUPPORTED says that a library is missing or declines it. A matmul is
     * captured in a CUDA graph only after it has run once on that stream. */
    sard_status (*run)(stream *queue, const gpu_matmul *work, sard_error *error);
    /* Loads the tactic's library and gives its fingerprint, or 0 if it is missing. May be NULL. */
    uint64_t (*fingerprint)(void);
} gpu_tactic;

#endif
