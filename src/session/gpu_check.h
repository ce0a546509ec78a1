/* The self-check that a GPU must pass before Sard chooses it automatically. */
#ifndef SESSION_GPU_CHECK_H
#define SESSION_GPU_CHECK_H

#include "gpu/driver.h"

/* Succeeds if every kernel, and every tactic that is not excluded, agrees with the CPU. The verdict
 * is kept in the user's cache, for this card, driver, set of libraries and build of Sard. A check
 * that could not finish, as on a full card, fails too, but is tried again next time. */
sard_status gpu_check(const gpu_device *gpu, unsigned excluded_tactics, sard_error *error);

/* The check itself, without the cache. `*differs` says whether a failure is a wrong result. */
sard_status gpu_check_run_cases(const gpu_device *gpu, unsigned excluded_tactics, bool *differs,
                                sard_error *error);

#endif
