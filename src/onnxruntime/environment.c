#include "onnxruntime/environment.h"

#include "base/os/lock.h"
#include "onnxruntime/pairs.h"
#include "onnxruntime/values/allocators.h"

#include <string.h>

struct OrtArenaCfg {
    size_t memory_limit;
};

struct OrtEnv {
    size_t references;
    environment_settings settings;
};

static OrtEnv environment;
static mutex guard = MUTEX_INITIALIZER;

environment_settings environment_read(const OrtEnv *env) {
    mutex_lock(&guard);
    environment_settings settings = env->settings;
    mutex_unlock(&guard);
    return settings;
}

/* While the environment exists, a later call shares it, and its settings are ignored. */
OrtStatus *CreateEnvWithOptions(const OrtEnvCreationOptions *options, OrtEnv **result) {
    NEED(options, result);
    CHECK(logger_check_level(options->logging_severity_level, ORT_LOGGING_LEVEL_VERBOSE));
    const OrtThreadingOptions *threading = options->threading_options;
    environment_settings settings = {.log = {.function = options->custom_logging_function,
                                             .user = options->custom_logging_param,
                                             .level = options->logging_severity_level},
                                     .has_global_threads = threading != NULL};
    if (threading)
        settings.global_threads = *threading;
    logger_set_id(&settings.log, options->log_id);
    mutex_lock(&guard);
    if (environment.references++ == 0)
        environment.settings = settings;
    mutex_unlock(&guard);
    *result = &environment;
    return NULL;
}

OrtStatus *CreateEnvWithCustomLoggerAndGlobalThreadPools(OrtLoggingFunction function, void *user,
                                                         OrtLoggingLevel level, const char *id,
                                                         const OrtThreadingOptions *threading,
                                                         OrtEnv **result) {
    return CreateEnvWithOptions(&(OrtEnvCreationOptions){.logging_severity_level = (int32_t)level,
                                                         .log_id = id,
                                                         .custom_logging_function = function,
                                                         .custom_logging_param = user,
                                                         .threading_options = threading},
                                result);
}

OrtStatus *CreateEnvWithCustomLogger(OrtLoggingFunction function, void *user, OrtLoggingLevel level,
                                     const char *id, OrtEnv **result) {
    return CreateEnvWithCustomLoggerAndGlobalThreadPools(function, user, level, id, NULL, result);
}

OrtStatus *CreateEnvWithGlobalThreadPools(OrtLoggingLevel level, const char *id,
                                          const OrtThreadingOptions *threading, OrtEnv **result) {
    return CreateEnvWithCustomLoggerAndGlobalThreadPools(NULL, NULL, level, id, threading, result);
}

OrtStatus *CreateEnv(OrtLoggingLevel level, const char *id, OrtEnv **result) {
    return CreateEnvWithGlobalThreadPools(level, id, NULL, result);
}

void ReleaseEnv(OrtEnv *env) {
    mutex_lock(&guard);
    if (env && env->references > 0)
        env->references--;
    mutex_unlock(&guard);
}

OrtStatus *UpdateEnvWithCustomLogLevel(OrtEnv *env, OrtLoggingLevel level) {
    NEED(env);
    CHECK(logger_check_level((int)level, ORT_LOGGING_LEVEL_VERBOSE));
    mutex_lock(&guard);
    env->settings.log.level = (int)level;
    mutex_unlock(&guard);
    return NULL;
}

/* Telemetry, of which Sard sends none ------------------------------------------------------- */

OrtStatus *EnableTelemetryEvents(const OrtEnv *env) {
    NEED(env);
    return NULL;
}

OrtStatus *DisableTelemetryEvents(const OrtEnv *env) {
    NEED(env);
    return NULL;
}

OrtStatus *SetLanguageProjection(const OrtEnv *env, OrtLanguageProjection language) {
    (void)language;
    NEED(env);
    return NULL;
}

/* Threads. All sessions share Sard's pool, whose workers are not tuned from here. ------------ */

OrtStatus *CreateThreadingOptions(OrtThreadingOptions **result) {
    NEED(result);
    *result = memory_allocate_zeroed(NULL, sizeof **result);
    return *result ? NULL : status_memory();
}

void ReleaseThreadingOptions(OrtThreadingOptions *options) {
    memory_free(options);
}

OrtStatus *SetGlobalIntraOpNumThreads(OrtThreadingOptions *options, int threads) {
    NEED(options);
    options->count = threads;
    return NULL;
}

OrtStatus *SetGlobalDenormalAsZero(OrtThreadingOptions *options) {
    NEED(options);
    options->flushes_subnormals = true;
    return NULL;
}

OrtStatus *SetGlobalInterOpNumThreads(OrtThreadingOptions *options, int threads) {
    (void)threads;
    NEED(options);
    return NULL;
}

OrtStatus *SetGlobalSpinControl(OrtThreadingOptions *options, int spins) {
    NEED(options);
    return spins == 0 || spins == 1 ? NULL : status_invalid("spinning is 0 or 1, not %d", spins);
}

OrtStatus *SetGlobalIntraOpThreadAffinity(OrtThreadingOptions *options, const char *affinity) {
    NEED(options, affinity);
    return NULL;
}

/* Shared allocators. Sard plans its own memory, so of an arena only the limit has an effect. -- */

OrtStatus *CreateArenaCfg(size_t memory_limit, int extend_strategy, int first_chunk, int dead_bytes,
                          OrtArenaCfg **result) {
    (void)extend_strategy, (void)first_chunk, (void)dead_bytes;
    NEED(result);
    if (!(*result = memory_allocate(NULL, sizeof **result)))
        return status_memory();
    (*result)->memory_limit = memory_limit;
    return NULL;
}

static bool is_arena_key(const char *key) {
    static const char *const keys[] = {"max_mem",
                                       "arena_extend_strategy",
                                       "initial_chunk_size_bytes",
                                       "max_dead_bytes_per_chunk",
                                       "initial_growth_chunk_size_bytes",
                                       "max_power_of_two_extend_bytes",
                                       "use_cuda_mempool",
                                       "cuda_mempool_release_threshold",
                                       "cuda_mempool_bytes_to_keep_on_shrink"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (strcmp(key, keys[i]) == 0)
            return true;
    return false;
}

OrtStatus *CreateArenaCfgV2(const char *const *keys, const size_t *numbers, size_t count,
                            OrtArenaCfg **result) {
    size_t memory_limit = 0;
    for (size_t i = 0; i < count; i++) {
        NEED(keys, numbers);
        NEED(keys[i]);
        if (!is_arena_key(keys[i]))
            return status_invalid("an arena has no setting '%s'", keys[i]);
        if (strcmp(keys[i], "max_mem") == 0)
            memory_limit = numbers[i];
    }
    return CreateArenaCfg(memory_limit, -1, -1, -1, result);
}

void ReleaseArenaCfg(OrtArenaCfg *arena_settings) {
    memory_free(arena_settings);
}

/* Returns the allocator that was registered before. */
static OrtAllocator *share_allocator(OrtEnv *env, OrtAllocator *shared, size_t memory_limit) {
    mutex_lock(&guard);
    OrtAllocator *earlier = env->settings.host_allocator;
    env->settings.host_allocator = shared;
    env->settings.memory_limit = memory_limit == SIZE_MAX ? 0 : memory_limit;
    mutex_unlock(&guard);
    return earlier;
}

static OrtStatus *check_shareable(const OrtMemoryInfo *place) {
    if (place->device_type != OrtMemoryInfoDeviceType_CPU)
        return status_invalid("only an allocator for the CPU can be registered, not one for '%s'",
                              place->name);
    return NULL;
}

OrtStatus *CreateAndRegisterAllocator(OrtEnv *env, const OrtMemoryInfo *place,
                                      const OrtArenaCfg *arena_settings) {
    NEED(env, place);
    CHECK(check_shareable(place));
    bool is_arena = place->allocator_type == OrtArenaAllocator;
    share_allocator(env, host_allocator(is_arena),
                    is_arena && arena_settings ? arena_settings->memory_limit : 0);
    return NULL;
}

OrtStatus *CreateAndRegisterAllocatorV2(OrtEnv *env, const char *provider_name,
                                        const OrtMemoryInfo *place,
                                        const OrtArenaCfg *arena_settings, const char *const *keys,
                                        const char *const *texts, size_t count) {
    NEED(provider_name);
    CHECK(pairs_check(keys, texts, count));
    if (strcmp(provider_name, "CPUExecutionProvider") != 0)
        return status_format(ORT_NOT_IMPLEMENTED,
                             "Sard shares an allocator only for CPUExecutionProvider, not for '%s'",
                             provider_name);
    return CreateAndRegisterAllocator(env, place, arena_settings);
}

OrtStatus *RegisterAllocator(OrtEnv *env, OrtAllocator *shared) {
    NEED(env);
    const OrtMemoryInfo *place;
    CHECK(AllocatorGetInfo(shared, &place));
    CHECK(check_shareable(place));
    if (place->allocator_type == OrtArenaAllocator)
        return status_invalid("a caller's allocator must have the type OrtDeviceAllocator");
    share_allocator(env, shared, 0);
    return NULL;
}

OrtStatus *UnregisterAllocator(OrtEnv *env, const OrtMemoryInfo *place) {
    NEED(env, place);
    if (place->device_type != OrtMemoryInfoDeviceType_CPU || !share_allocator(env, NULL, 0))
        return status_invalid("no allocator is registered for '%s'", place->name);
    return NULL;
}

OrtStatus *GetSharedAllocator(OrtEnv *env, const OrtMemoryInfo *place, OrtAllocator **result) {
    NEED(env, place, result);
    OrtAllocator *shared = environment_read(env).host_allocator;
    *result = place->device_type != OrtMemoryInfoDeviceType_CPU ? NULL
              : shared                                          ? shared
                                                                : host_allocator(false);
    return NULL;
}
