/* What the files of the CUDA driver share. */
#ifndef GPU_CUDA_CUDA_DEVICE_H
#define GPU_CUDA_CUDA_DEVICE_H

#include "base/os/lock.h"
#include "gpu/cuda/kernels/guard_arguments.h"
#include "gpu/cuda/libcuda.h"
#include "gpu/driver.h"

typedef struct cuda_stream cuda_stream;

/* A CUDA device works in the card's primary context. PyTorch and the CUDA runtime use that too, so
 * their pointers and streams are valid here. */
typedef struct cuda_device {
    gpu_device gpu;
    CUdevice handle;
    CUcontext context;              /* NULL until cuda_attach */
    CUmodule modules[MODULE_COUNT]; /* NULL where it does not suit the card */
    CUfunction kernels[KERNEL_COUNT];
    mutex lock; /* guards attaching, loading kernels, idle streams, counters and recordings */
    struct cublasLtContext *cublaslt; /* NULL until it is used; `lock` guards it too */
    bool has_kernels;
    cuda_stream *idle;
    int idle_count;
    bool counter_set_is_taken[MMA_COUNTER_SETS];
    /* Waiting for the whole context is illegal during a capture, so captures hold this to read. */
    rwlock capture_lock;
    mutex deferring_lock;      /* guards the next field */
    cuda_stream *deferring;    /* the open streams that have a `deferred` event */
    mutex cudnn_lock;          /* guards the next field and its handle */
    struct cudnn_state *cudnn; /* NULL until cuDNN is used */
    struct cuda_device *next;
} cuda_device;

/* Copies use two pinned blocks, so that the host fills one while the card reads the other. */
typedef struct cuda_staging {
    char *memory; /* of both, and then of the stream's report; allocated when first needed */
    CUevent done[2];
    int block;
    size_t used; /* of that block, by uploads that may still be queued */
} cuda_staging;

struct cuda_stream {
    stream base;
    CUstream own;       /* ordered with the default stream, where PyTorch's tensors are made */
    CUstream home;      /* `own`, or the user's that it was opened on */
    CUstream running;   /* `home`, or the user's that it has switched to */
    CUstream capturing; /* captures here disturb no other stream */
    CUstream target;    /* where launches go now */
    CUgraph graph;      /* the one that is being built */
    CUgraphNode last_node;
    CUevent marks[2]; /* by stream_mark; each is created at its first use */
    cuda_staging staging;
    int counter_set;   /* its own among those of matmul_arguments.h, or -1 if none was free */
    CUevent deferred;  /* follows the latest deferred work; see deferred.c */
    bool has_deferred; /* that work may not have ended */
    cuda_stream *next_idle, *next_deferring;
};

static inline cuda_device *cuda_device_of(const stream *queue) {
    return (cuda_device *)queue->owner;
}

static inline CUdeviceptr cuda_address(const void *address) {
    return (uintptr_t)address;
}

/* Retains the card's context if that is not done yet. Each function of the device that takes no
 * stream or memory of Sard's calls it first. */
sard_status cuda_attach(cuda_device *card, sard_error *error);

/* Fills in the device's functions that work on a stream. */
void cuda_add_stream_functions(gpu_device *gpu);

/* Refuses a user's stream that is of another context. */
sard_status cuda_check_stream(const cuda_device *card, CUstream handle, sard_error *error);

/* The next three are defined in deferred.c. */
void cuda_add_deferring_functions(gpu_device *gpu);
void cuda_wait_for_all_deferred(cuda_device *card);
/* Waits for the stream's deferred work, and leaves it as it was when opened. */
void cuda_end_deferring(cuda_stream *self);

/* The rest are defined in staging.c. This one allocates the pinned memory, unless that is done. */
sard_status cuda_staging_open(cuda_stream *self, sard_error *error);
sard_status cuda_upload(stream *queue, void *to, const void *from, size_t size, sard_error *error);
sard_status cuda_download(stream *queue, void *to, const void *from, size_t size,
                          sard_error *error);
void cuda_staging_destroy(cuda_staging *staging, CUcontext context);

#endif
