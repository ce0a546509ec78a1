/* Attention on the kernel that OpenCL shares, and flash attention on tensor cores. */
#ifndef GPU_TACTICS_ATTENTION_H
#define GPU_TACTICS_ATTENTION_H

#include "gpu/tactics/tactic.h"

/* Gives only the kernel and its work-groups. */
gpu_launch attention_tiled_launch(const gpu_matmul *work);

extern const gpu_tactic tiled_attention_tactic, flash_attention_tactic;

#endif
