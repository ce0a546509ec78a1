#include "onnxruntime/session/session_options.h"

#include "base/arena.h"
#include "base/text.h"

#include <string.h>

const OrtSessionOptions default_session_options = {.plain = {.level = ORT_ENABLE_ALL,
                                                             .has_arena = true,
                                                             .has_memory_pattern = true,
                                                             .log = {.level = LOG_LEVEL_UNSET}}};

static OrtStatus *copy_options(OrtSessionOptions *copy, const OrtSessionOptions *options) {
    copy->plain = options->plain;
    copy->is_cancelled = options->is_cancelled;
    CHECK(text_replace(&copy->profile_prefix, options->profile_prefix));
    CHECK(text_replace(&copy->optimized_path, options->optimized_path));
    CHECK(pairs_copy(&copy->entries, &options->entries));
    CHECK(pairs_copy(&copy->provider_entries, &options->provider_entries));
    CHECK(pairs_copy(&copy->fixed_axes, &options->fixed_axes));
    for (int kind = 0; kind < WEIGHTS_KIND_COUNT; kind++)
        CHECK(named_put_all(&copy->weights[kind], &options->weights[kind]));
    for (size_t i = 0; i < options->domains.count; i++)
        CHECK(AddCustomOpDomain(copy, options->domains.items[i]));
    return pairs_copy(&copy->plugins, &options->plugins);
}

OrtStatus *CloneSessionOptions(const OrtSessionOptions *options, OrtSessionOptions **result) {
    NEED(options, result);
    OrtSessionOptions *copy = memory_allocate_zeroed(NULL, sizeof *copy);
    OrtStatus *status = copy ? copy_options(copy, options) : status_memory();
    if (status)
        ReleaseSessionOptions(copy);
    else
        *result = copy;
    return status;
}

OrtStatus *CreateSessionOptions(OrtSessionOptions **result) {
    return CloneSessionOptions(&default_session_options, result);
}

void ReleaseSessionOptions(OrtSessionOptions *options) {
    if (!options)
        return;
    memory_free(options->profile_prefix);
    memory_free(options->optimized_path);
    pairs_clear(&options->entries);
    pairs_clear(&options->provider_entries);
    pairs_clear(&options->fixed_axes);
    for (int kind = 0; kind < WEIGHTS_KIND_COUNT; kind++)
        named_truncate(&options->weights[kind], 0);
    domains_truncate(&options->domains, 0);
    pairs_clear(&options->plugins);
    memory_free(options);
}

/* Settings that act -------------------------------------------------------------------------- */

OrtStatus *SetSessionGraphOptimizationLevel(OrtSessionOptions *options,
                                            GraphOptimizationLevel level) {
    NEED(options);
    if ((unsigned)level > ORT_ENABLE_LAYOUT && level != ORT_ENABLE_ALL)
        return status_invalid("the optimization level is 0, 1, 2, 3 or 99, not %d", (int)level);
    options->plain.level = level;
    return NULL;
}

OrtStatus *SetIntraOpNumThreads(OrtSessionOptions *options, int threads) {
    NEED(options);
    options->plain.threads = threads;
    return NULL;
}

OrtStatus *DisablePerSessionThreads(OrtSessionOptions *options) {
    NEED(options);
    options->plain.uses_global_threads = true;
    return NULL;
}

OrtStatus *SetOptimizedModelFilePath(OrtSessionOptions *options, const ORTCHAR_T *path) {
    NEED(options, path);
    DECODE_PATH(decoded, path);
    return text_replace(&options->optimized_path, *decoded ? decoded : NULL);
}

OrtStatus *EnableProfiling(OrtSessionOptions *options, const ORTCHAR_T *prefix) {
    NEED(options, prefix);
    DECODE_PATH(decoded, prefix);
    return text_replace(&options->profile_prefix, decoded);
}

OrtStatus *DisableProfiling(OrtSessionOptions *options) {
    NEED(options);
    return text_replace(&options->profile_prefix, NULL);
}

OrtStatus *SetSessionLogId(OrtSessionOptions *options, const char *id) {
    NEED(options, id);
    logger_set_id(&options->plain.log, id);
    return NULL;
}

OrtStatus *SetSessionLogSeverityLevel(OrtSessionOptions *options, int level) {
    NEED(options);
    CHECK(logger_check_level(level, LOG_LEVEL_UNSET));
    options->plain.log.level = level;
    return NULL;
}

OrtStatus *SetUserLoggingFunction(OrtSessionOptions *options, OrtLoggingFunction function,
                                  void *user) {
    NEED(options);
    options->plain.log.function = function;
    options->plain.log.user = user;
    return NULL;
}

OrtStatus *SessionOptionsSetLoadCancellationFlag(OrtSessionOptions *options, bool is_cancelled) {
    NEED(options);
    options->is_cancelled = is_cancelled;
    return NULL;
}

/* The first size for an axis counts, and a negative one leaves the axis as it is. */
static OrtStatus *fix_axis(OrtSessionOptions *options, const char *option, const char *label,
                           int64_t size) {
    NEED(options, label);
    arena memory = {0};
    const char *name = arena_format(&memory, "%s:%s", option, label),
               *number = arena_format(&memory, "%" PRId64, size);
    OrtStatus *status = name && number ? NULL : status_memory();
    if (!status && size >= 0 && !GetKeyValue(&options->fixed_axes, name))
        status = pairs_put(&options->fixed_axes, name, number);
    arena_destroy(&memory);
    return status;
}

OrtStatus *AddFreeDimensionOverrideByName(OrtSessionOptions *options, const char *name,
                                          int64_t size) {
    return fix_axis(options, "fix_axis", name, size);
}

OrtStatus *AddFreeDimensionOverride(OrtSessionOptions *options, const char *denotation,
                                    int64_t size) {
    return fix_axis(options, "fix_denotation", denotation, size);
}

/* Weights from the program's memory ---------------------------------------------------------- */

static OrtStatus *add_weights(named_values *list, const char *name, const OrtValue *weights) {
    NEED(name);
    CHECK(value_need_tensor(weights));
    if (named_find(list, name))
        return status_invalid("'%s' has already been added to these options", name);
    return named_put(list, name, weights, NULL);
}

OrtStatus *AddInitializer(OrtSessionOptions *options, const char *name, const OrtValue *weights) {
    NEED(options);
    return add_weights(&options->weights[WEIGHTS_INITIALIZERS], name, weights);
}

OrtStatus *AddExternalInitializers(OrtSessionOptions *options, const char *const *names,
                                   const OrtValue *const *weights, size_t count) {
    NEED(options);
    NEED_ARRAY(names, count);
    NEED_ARRAY(weights, count);
    named_values *list = &options->weights[WEIGHTS_EXTERNAL_INITIALIZERS];
    size_t earlier = list->count;
    OrtStatus *status = NULL;
    for (size_t i = 0; !status && i < count; i++)
        status = add_weights(list, names[i], weights[i]);
    if (status)
        named_truncate(list, earlier);
    return status;
}

static OrtStatus *add_data_file(named_values *list, const ORTCHAR_T *path, char *data,
                                size_t size) {
    NEED(path);
    DECODE_PATH(name, path);
    OrtValue *bytes;
    CHECK(CreateTensorWithDataAsOrtValue(host_place(), data, size, &(int64_t){(int64_t)size}, 1,
                                         (ONNXTensorElementDataType)SARD_UINT8, &bytes));
    OrtStatus *status = add_weights(list, name, bytes);
    ReleaseValue(bytes);
    return status;
}

OrtStatus *AddExternalInitializersFromFilesInMemory(OrtSessionOptions *options,
                                                    const ORTCHAR_T *const *names,
                                                    char *const *files, const size_t *sizes,
                                                    size_t count) {
    NEED(options);
    if (count > 0)
        NEED(names, files, sizes);
    named_values *list = &options->weights[WEIGHTS_DATA_FILES];
    size_t earlier = list->count;
    OrtStatus *status = NULL;
    for (size_t i = 0; !status && i < count; i++)
        status = add_data_file(list, names[i], files[i], sizes[i]);
    if (status)
        named_truncate(list, earlier);
    return status;
}

/* Settings of ONNX Runtime's own machinery. None changes a result, and some can be read back. - */

static OrtStatus *accept_unused(const OrtSessionOptions *options, int unused) {
    (void)unused;
    NEED(options);
    return NULL;
}

OrtStatus *SetInterOpNumThreads(OrtSessionOptions *options, int threads) {
    return accept_unused(options, threads);
}

OrtStatus *SetSessionLogVerbosityLevel(OrtSessionOptions *options, int level) {
    return accept_unused(options, level);
}

OrtStatus *SetDeterministicCompute(OrtSessionOptions *options, bool is_deterministic) {
    return accept_unused(options, is_deterministic);
}

OrtStatus *SetSessionExecutionMode(OrtSessionOptions *options, ExecutionMode mode) {
    NEED(options);
    if (mode != ORT_SEQUENTIAL && mode != ORT_PARALLEL)
        return status_invalid("the execution mode is 0 or 1, not %d", (int)mode);
    options->plain.mode = mode;
    return NULL;
}

OrtStatus *GetSessionExecutionMode(const OrtSessionOptions *options, ExecutionMode *result) {
    NEED(options, result);
    *result = options->plain.mode;
    return NULL;
}

OrtStatus *EnableMemPattern(OrtSessionOptions *options) {
    NEED(options);
    options->plain.has_memory_pattern = true;
    return NULL;
}

OrtStatus *DisableMemPattern(OrtSessionOptions *options) {
    NEED(options);
    options->plain.has_memory_pattern = false;
    return NULL;
}

OrtStatus *GetMemPatternEnabled(const OrtSessionOptions *options, int *result) {
    NEED(options, result);
    *result = options->plain.has_memory_pattern;
    return NULL;
}

OrtStatus *EnableCpuMemArena(OrtSessionOptions *options) {
    NEED(options);
    options->plain.has_arena = true;
    return NULL;
}

OrtStatus *DisableCpuMemArena(OrtSessionOptions *options) {
    NEED(options);
    options->plain.has_arena = false;
    return NULL;
}

/* Configuration entries ---------------------------------------------------------------------- */

static OrtStatus *set_level_by_name(OrtSessionOptions *options, const char *given) {
    static const char *const names[] = {"disable_all", "enable_basic", "enable_extended",
                                        "enable_layout", "enable_all"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (word_matches(names[i], given, strlen(given)))
            return SetSessionGraphOptimizationLevel(
                options, i > ORT_ENABLE_LAYOUT ? ORT_ENABLE_ALL : (GraphOptimizationLevel)i);
    return status_invalid("'%s' is not an optimization level, such as enable_all", given);
}

/* Some entries are another spelling of a function that acts. */
static OrtStatus *call_setter(OrtSessionOptions *options, const char *key, const char *given) {
    int number = 0;
    if (strcmp(key, "session.graph_optimization_level") == 0)
        return set_level_by_name(options, given);
    if (strcmp(key, "session.optimized_model_filepath") == 0)
        return text_replace(&options->optimized_path, *given ? given : NULL);
    if (strcmp(key, "session.enable_profiling") == 0)
        return text_replace(&options->profile_prefix, *given ? given : NULL);
    if (strcmp(key, "session.log_id") == 0)
        return SetSessionLogId(options, given);
    if (strcmp(key, "session.use_per_session_threads") == 0 && strcmp(given, "0") == 0)
        return DisablePerSessionThreads(options);
    bool is_threads = strcmp(key, "session.intra_op_num_threads") == 0;
    if (!is_threads && strcmp(key, "session.log_severity_level") != 0)
        return NULL;
    CHECK(entry_integer(key, given, &number));
    return (is_threads ? SetIntraOpNumThreads : SetSessionLogSeverityLevel)(options, number);
}

OrtStatus *AddSessionConfigEntry(OrtSessionOptions *options, const char *key, const char *given) {
    NEED(options, key, given);
    CHECK(call_setter(options, key, given));
    return pairs_put_entry(&options->entries, key, given);
}

bool session_options_enable(const OrtSessionOptions *options, const char *key) {
    const char *entry = GetKeyValue(&options->entries, key);
    return entry && strcmp(entry, "1") == 0;
}

OrtStatus *HasSessionConfigEntry(const OrtSessionOptions *options, const char *key, int *result) {
    NEED(options, key, result);
    *result = GetKeyValue(&options->entries, key) != NULL;
    return NULL;
}

/* `*size` gives the room, and receives the size that is needed. NULL asks only for that. */
OrtStatus *GetSessionConfigEntry(const OrtSessionOptions *options, const char *key, char *result,
                                 size_t *size) {
    NEED(options, key, size);
    const char *entry = GetKeyValue(&options->entries, key);
    if (!entry)
        return status_invalid("the session options have no entry '%s'", key);
    size_t room = result ? *size : SIZE_MAX;
    *size = strlen(entry) + 1;
    if (room < *size)
        return status_invalid("the entry takes %zu bytes, but the buffer has %zu", *size, room);
    if (result)
        memcpy(result, entry, *size);
    return NULL;
}

OrtStatus *GetSessionOptionsConfigEntries(const OrtSessionOptions *options,
                                          OrtKeyValuePairs **result) {
    NEED(options, result);
    return pairs_give(&options->entries, result);
}
