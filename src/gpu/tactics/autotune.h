/* Chooses a matmul's tactic while a model is prepared. */
#ifndef GPU_TACTICS_AUTOTUNE_H
#define GPU_TACTICS_AUTOTUNE_H

#include "gpu/tactics/tactic.h"
#include "plan/prepare/prepare.h"

/* Tries each tactic that the options allow on made-up data, and gives the fastest that agrees with
 * the tiled kernel. One that fails or disagrees is logged. `nominal` has no pointers and no
 * negative strides; equal ones are tried once in a model. */
sard_status autotune(preparer *p, const gpu_device *gpu, const node *n, const gpu_matmul *nominal,
                     int32_t *tactic);

#endif
