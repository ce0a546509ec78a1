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
    void *pointers[MAX_POINTERS];
    void *workspace; /* aligned to DEVICE_ALIGNMENT */
} gpu_matmul;

typedef struct gpu_tactic {
    /* Whether it takes the matmul, and with how many bytes of workspace. It reads no pointer. */
    bool (*accepts)(const gpu_device *gpu, const gpu_matmul *work, size_t *workspace);
    /* Queues the work. SARD_UNSUPPORTED says that a library is missing or declines it. A matmul is
     * captured in a CUDA graph only after it has run once on that stream. */
    sard_status (*run)(stream *queue, const gpu_matmul *work, sard_error *error);
    /* Loads the tactic's library and gives its fingerprint, or 0 if it is missing. May be NULL. */
    uint64_t (*fingerprint)(void);
} gpu_tactic;

#endif
