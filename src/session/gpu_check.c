/* Caches the verdicts of the self-check. An entry is PASSED, or says what differed. */
#include "session/gpu_check.h"

#include "base/log.h"
#include "base/os/cache.h"
#include "base/table.h"
#include "engine/prepared.h"
#include "gpu/tactics/tactic.h"

#include <stdio.h>
#include <string.h>

#define PASSED "passed"

/* The keys that have passed in this process, so that the check runs once even without a cache. */
static _Atomic uint64_t passed_keys[64];

static uint64_t verdict_key(const gpu_device *gpu, unsigned excluded_tactics) {
    uint64_t facts[2 + TACTIC_COUNT] = {gpu->fingerprint(gpu), (uint64_t)gpu->base.number};
    for (int i = 0; gpu->tactics && i < TACTIC_COUNT; i++) {
        const gpu_tactic *tactic = gpu->tactics[i];
        if (!(excluded_tactics >> i & 1))
            facts[2 + i] = tactic->fingerprint ? tactic->fingerprint() : 1;
    }
    return hash_bytes(facts, sizeof facts,
                      hash_bytes(build_fingerprint, strlen(build_fingerprint), 0));
}

static sard_status find_verdict(const gpu_device *gpu, unsigned excluded_tactics, const char *name,
                                sard_error *verdict) {
    size_t size;
    char *cached = cache_read(name, &size);
    if (cached) {
        error_write(verdict, "%.*s", (int)(size % sizeof verdict->message), cached);
        memory_free(cached);
        return strcmp(verdict->message, PASSED) == 0 ? SARD_OK : SARD_PROVIDER_ERROR;
    }
    bool differs = false;
    sard_status status = gpu_check_run_cases(gpu, excluded_tactics, &differs, verdict);
    if (status == SARD_OK) {
        log_message(SARD_LOG_INFO, "%s passed its self-check", gpu->description);
        cache_write(name, PASSED, strlen(PASSED));
    } else if (differs) {
        cache_write(name, verdict->message, strlen(verdict->message));
    }
    return status;
}

sard_status gpu_check(const gpu_device *gpu, unsigned excluded_tactics, sard_error *error) {
    uint64_t key = verdict_key(gpu, excluded_tactics);
    _Atomic uint64_t *passed = &passed_keys[key % COUNT_OF(passed_keys)];
    if (*passed == key)
        return SARD_OK;
    char name[32];
    snprintf(name, sizeof name, "gpu-check-%016" PRIx64, key);
    sard_error verdict;
    if (find_verdict(gpu, excluded_tactics, name, &verdict) != SARD_OK)
        return fail(error, SARD_PROVIDER_ERROR, "%s failed its self-check: %s", gpu->description,
                    verdict.message);
    *passed = key;
    return SARD_OK;
}
