#include "onnxruntime/session/run_options.h"

#include "onnxruntime/logger.h"

OrtStatus *CreateRunOptions(OrtRunOptions **result) {
    NEED(result);
    if (!(*result = memory_allocate_zeroed(NULL, sizeof **result)))
        return status_memory();
    (*result)->log_level = LOG_LEVEL_UNSET;
    return NULL;
}

void ReleaseRunOptions(OrtRunOptions *options) {
    if (!options)
        return;
    memory_free(options->tag);
    memory_free(options->profile_prefix);
    pairs_clear(&options->entries);
    named_truncate(&options->parameters, 0);
    memory_free(options);
}

OrtStatus *RunOptionsSetTerminate(OrtRunOptions *options) {
    NEED(options);
    options->terminates = true;
    return NULL;
}

OrtStatus *RunOptionsUnsetTerminate(OrtRunOptions *options) {
    NEED(options);
    options->terminates = false;
    return NULL;
}

OrtStatus *RunOptionsSetRunLogSeverityLevel(OrtRunOptions *options, int level) {
    NEED(options);
    CHECK(logger_check_level(level, LOG_LEVEL_UNSET));
    options->log_level = level;
    return NULL;
}

OrtStatus *RunOptionsGetRunLogSeverityLevel(const OrtRunOptions *options, int *result) {
    NEED(options, result);
    *result = options->log_level;
    return NULL;
}

OrtStatus *RunOptionsSetRunLogVerbosityLevel(OrtRunOptions *options, int level) {
    NEED(options);
    options->verbosity = level;
    return NULL;
}

OrtStatus *RunOptionsGetRunLogVerbosityLevel(const OrtRunOptions *options, int *result) {
    NEED(options, result);
    *result = options->verbosity;
    return NULL;
}

OrtStatus *RunOptionsSetRunTag(OrtRunOptions *options, const char *tag) {
    NEED(options, tag);
    return text_replace(&options->tag, tag);
}

OrtStatus *RunOptionsGetRunTag(const OrtRunOptions *options, const char **result) {
    NEED(options, result);
    *result = options->tag ? options->tag : "";
    return NULL;
}

OrtStatus *RunOptionsEnableProfiling(OrtRunOptions *options, const ORTCHAR_T *prefix) {
    NEED(options, prefix);
    DECODE_PATH(decoded, prefix);
    return text_replace(&options->profile_prefix, decoded);
}

OrtStatus *RunOptionsDisableProfiling(OrtRunOptions *options) {
    NEED(options);
    return text_replace(&options->profile_prefix, NULL);
}

OrtStatus *AddRunConfigEntry(OrtRunOptions *options, const char *key, const char *given) {
    NEED(options, key, given);
    return pairs_put_entry(&options->entries, key, given);
}

const char *GetRunConfigEntry(const OrtRunOptions *options, const char *key) {
    return options ? GetKeyValue(&options->entries, key) : NULL;
}

OrtStatus *RunOptionsAddActiveLoraAdapter(OrtRunOptions *options, const OrtLoraAdapter *adapter) {
    NEED(options, adapter);
    size_t earlier = options->parameters.count;
    OrtStatus *status = named_put_all(&options->parameters, &adapter->parameters);
    if (status)
        named_truncate(&options->parameters, earlier);
    return status;
}
