/* A tactic is one way to compute a matmul, a convolution or attention. The shared tiled kernels can
 * run them all. A driver may offer others, which are used where autotuning finds them right and
 * faster. */
#ifndef GPU_TACTICS_TACTIC_H
#define GPU_TACTICS_TACTIC_H

#include "fuse/epilogue_code.h"
#include "gpu/driver.h"

#include <stddef.h>

typedef enum tactic_number {
    TACTIC_TILED,
    TACTIC_MMA,
    TACTIC_CUBLASLT,
    TACTIC_CUDNN,
    TACTIC_COUNT
} tactic_number;

static const char *const tactic_names[TACTIC_COUNT] = {"tiled", "mma", "cublaslt", "cudnn"};

/* A library reads and writes only operands that are aligned to this. So its choice of kernel never
 * depends on a run's addresses. */
#define LIBRARY_ALIGNMENT 16

/* The pointers are as for matmul_arguments, whose `parts` each tactic sets for itself, or else as
 * for attention_arguments. */
typedef struct gpu_matmul {
    matmul_arguments arguments;
    attention_arguments attention;
    int is_convolution, is_attention;
    int attention_batches;
    int allows_tf32;
    int misaligned; /* a bit for each pointer that is known to lack LIBRARY_ALIGNMENT */
    int variant;    /* which of the tactic's variants is meant */
    void *pointers[MAX_POINTERS];
    void *workspace; /* aligned to DEVICE_ALIGNMENT */
} gpu_matmul;

/* These first bytes of a gpu_matmul state its problem. They hold no padding. */
#define PROBLEM_BYTES offsetof(gpu_matmul, variant)

/* Whether it is Relu, or a Clip from 0 such as Relu6. */
static inline bool is_rectifier(const gpu_epilogue_op *op) {
    return op->code == EPILOGUE_CLAMP && op->alpha == 0 && op->beta >= 1;
}

/* Whether some library can fuse the operation as the last of its epilogue. */
static inline bool is_library_activation(const gpu_epilogue_op *op) {
    return is_rectifier(op) || op->code == EPILOGUE_GELU || op->code == EPILOGUE_GELU_TANH ||
           op->code == EPILOGUE_SIGMOID || op->code == EPILOGUE_TANH ||
           (op->code == EPILOGUE_SWISH && op->alpha == 1);
}

typedef struct gpu_tactic {
    /* The number of its variants, such as tile sizes or a library's suggestions, where it has
     * several. Variant 0 is its best guess, and takes every matmul that another one takes. */
    int variant_count;
    /* Whether it takes the matmul, and with how many bytes of workspace. It reads no pointer. */
    bool (*accepts)(const gpu_device *gpu, const gpu_matmul *work, size_t *workspace);
    /* Queues the work. SARD_UNSUPPORTED says that a library is missing or declines it. A library's
     * work is captured only after it has run once. */
    sard_status (*run)(stream *queue, const gpu_matmul *work, sard_error *error);
    /* Its name in profiles. May be NULL, for the tactic's own name. */
    const char *(*kernel_name)(const gpu_device *gpu, const gpu_matmul *work);

    /* Only a library's tactic has the remaining fields. */
    int first_fused_variant; /* those before it leave the activation to a second pass */
    /* This loads the library and gives a hash that
     * changes with its file, or 0 if it is missing. */
    uint64_t (*fingerprint)(void);
    /* The version of the library, which has accepted some work. */
    uint64_t (*version)(void);
} gpu_tactic;

static inline bool is_library(const gpu_tactic *tactic) {
    return tactic->version != NULL;
}

/* Gives NULL if the device has no such tactic for this kind of work. */
static inline const gpu_tactic *tactic_for(const gpu_device *gpu, const gpu_matmul *work,
                                           int number) {
    return (work->is_attention ? gpu->attention_tactics : gpu->tactics)[number];
}

static inline int tactic_variants(const gpu_device *gpu, const gpu_matmul *work, int number) {
    const gpu_tactic *tactic = tactic_for(gpu, work, number);
    return !tactic ? 0 : tactic->variant_count > 0 ? tactic->variant_count : 1;
}

/* Queues the work, or adds it to the graph that the stream is building. `recording` may be NULL. */
sard_status tactic_run(stream *queue, int number, const gpu_matmul *work,
                       const gpu_recording *recording, sard_error *error);

#endif
