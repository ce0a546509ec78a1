#include "onnxruntime/session/session.h"

#include "base/log.h"
#include "base/os/file.h"
#include "base/text.h"
#include "onnxruntime/session/session_options.h"
#include "ops/plugin/plugin.h"
#include "session/model.h"

#include <stdio.h>
#include <string.h>

/* The library's options ---------------------------------------------------------------------- */

static sard_status set_number(sard_options *library, const char *name, size_t number,
                              sard_error *error) {
    char digits[24];
    snprintf(digits, sizeof digits, "%zu", number);
    return sard_options_set(library, name, digits, error);
}

static sard_status set_provider(sard_options *library, const OrtSessionOptions *options,
                                sard_error *error) {
    const plain_settings *plain = &options->plain;
    const char *unnamed = plain->prefers_gpu ? "auto" : "cpu";
    TRY(sard_options_set(library, "provider", plain->provider_name ? plain->provider_name : unnamed,
                         error));
    const OrtKeyValuePairs *entries = &options->provider_entries;
    for (size_t i = 0; i < entries->count; i++)
        TRY(strcmp(entries->keys[i], "device_id") == 0
                ? sard_options_set(library, "device", entries->texts[i], error)
                : sard_options_set_provider_entry(library, entries->keys[i], entries->texts[i],
                                                  error));
    return SARD_OK;
}

static sard_status set_threads(sard_options *library, const plain_settings *plain,
                               const environment_settings *shared, sard_error *error) {
    if (plain->uses_global_threads && !shared->has_global_threads)
        return fail(error, SARD_INVALID_ARGUMENT,
                    "a session without its own threads needs an environment from "
                    "CreateEnvWithGlobalThreadPools");
    int threads = plain->uses_global_threads ? shared->global_threads.count : plain->threads;
    TRY(set_number(library, "threads", threads > 0 ? (size_t)threads : 0, error));
    return set_number(library, "flush_subnormals",
                      plain->uses_global_threads && shared->global_threads.flushes_subnormals,
                      error);
}

static sard_status add_weights(sard_options *library, weights_kind kind, const named_value *entry,
                               sard_error *error) {
    const tensor *contents = entry->held->contents;
    if (kind == WEIGHTS_INITIALIZERS)
        return sard_options_add_initializer(library, entry->name, contents, error);
    if (kind == WEIGHTS_EXTERNAL_INITIALIZERS)
        return sard_options_add_external_initializer(library, entry->name, contents, error);
    return sard_options_add_data_file(library, entry->name, contents->data, tensor_bytes(contents),
                                      error);
}

static sard_status add_operators(sard_options *library, const OrtSessionOptions *options,
                                 sard_error *error) {
    for (size_t i = 0; i < options->plugins.count; i++)
        TRY(sard_options_set(library, "plugin", options->plugins.keys[i], error));
    plugin_setting domains = {.next = library->plugins, .registered = options};
    library->plugins = arena_copy(&library->memory, &domains, sizeof domains);
    return library->plugins ? SARD_OK : fail_memory(error);
}

/* The entries come last, so that one called "sard.NAME" has the last word. */
static sard_status translate(sard_options *library, const OrtSessionOptions *options,
                             const environment_settings *shared, sard_error *error) {
    GraphOptimizationLevel level = options->plain.level;
    TRY(sard_options_set(library, "optimize",
                         level == ORT_DISABLE_ALL    ? "none"
                         : level == ORT_ENABLE_BASIC ? "basic"
                                                     : "all",
                         error));
    TRY(set_provider(library, options, error));
    TRY(set_threads(library, &options->plain, shared, error));
    TRY(set_number(library, "profile", options->profile_prefix != NULL, error));
    if (session_options_enable(options, "session.use_env_allocators"))
        TRY(set_number(library, "memory_limit", shared->memory_limit, error));
    for (weights_kind kind = 0; kind < WEIGHTS_KIND_COUNT; kind++)
        for (size_t i = 0; i < options->weights[kind].count; i++)
            TRY(add_weights(library, kind, &options->weights[kind].entries[i], error));
    TRY(add_operators(library, options, error));
    const OrtKeyValuePairs *axes = &options->fixed_axes, *entries = &options->entries;
    for (size_t i = 0; i < axes->count; i++)
        TRY(sard_options_set(library, axes->keys[i], axes->texts[i], error));
    for (size_t i = 0; i < entries->count; i++)
        TRY(sard_options_set_session_entry(library, entries->keys[i], entries->texts[i], error));
    /* An OrtValue is dense, and a cache that has grown in place is not. */
    return sard_options_set(library, "grow_caches", "0", error);
}

/* Creating and releasing --------------------------------------------------------------------- */

static bool is_models_file(const sard_source *source, const char *path) {
    file *opened = NULL;
    bool is_same = source->path && file_open(source->path, &opened, NULL) == SARD_OK &&
                   file_protect(opened, path, NULL) != SARD_OK;
    file_close(opened);
    return is_same;
}

/* The file is ONNX unless its name ends in ".ort". The model's own file is kept as it is. */
static sard_status save_optimized(const sard_source *source, sard_options *library,
                                  const OrtSessionOptions *options, sard_error *error) {
    const char *path = options->optimized_path, *ending = strrchr(path, '.');
    if (ending && word_matches(".ort", ending, strlen(ending)) &&
        !GetKeyValue(&options->entries, "session.save_model_format"))
        return fail(error, SARD_UNSUPPORTED,
                    "cannot save '%s': Sard does not write the .ort format; save an ONNX file",
                    path);
    if (is_models_file(source, path))
        return SARD_OK;
    TRY(sard_options_set(library, "format", "onnx", error));
    return sard_build(source, library, path, error);
}

static OrtStatus *load(OrtSession *session, const sard_source *source,
                       const OrtSessionOptions *options, const environment_settings *shared) {
    sard_options *library = NULL;
    sard_error error;
    sard_status status = sard_options_create(&library, &error);
    if (status == SARD_OK)
        status = translate(library, options, shared, &error);
    if (status == SARD_OK)
        status = sard_model_load(source, library, &session->model, &error);
    if (status == SARD_OK && options->optimized_path)
        status = save_optimized(source, library, options, &error);
    if (status == SARD_OK)
        status = sard_pool_create(session->model, &session->pool, &error);
    sard_options_release(library);
    return status_of(status, &error);
}

static OrtStatus *check_cancelled(const OrtSessionOptions *options) {
    if (options->is_cancelled)
        return CreateStatus(ORT_MODEL_LOAD_CANCELED, "loading the model was cancelled");
    return NULL;
}

static OrtStatus *fill_session(OrtSession *session, const sard_source *source,
                               const OrtSessionOptions *options,
                               const environment_settings *shared) {
    CHECK(check_cancelled(options));
    CHECK(load(session, source, options, shared));
    CHECK(check_cancelled(options));
    int number;
    const char *provider_name = sard_model_provider(session->model, &number);
    log_message(SARD_LOG_INFO, "the session runs on %s:%d", provider_name, number);
    if (strcmp(provider_name, "cuda") == 0)
        CHECK(cuda_allocator(number, &session->on_device));
    session->on_host = host_allocator(options->plain.has_arena);
    if (shared->host_allocator && session_options_enable(options, "session.use_env_allocators"))
        session->on_host = shared->host_allocator;
    session->queue.most_workers = run_settings_threads(&session->model->run);
    char *path = NULL;
    if (options->profile_prefix)
        CHECK(profile_name(options->profile_prefix, &path, &session->profile_start));
    session->profile_path = path;
    return NULL;
}

static logger choose_logger(logger own, const logger *shared) {
    if (!own.function) {
        own.function = shared->function;
        own.user = shared->user;
    }
    if (own.level == LOG_LEVEL_UNSET)
        own.level = shared->level;
    if (!*own.id)
        logger_set_id(&own, shared->id);
    return own;
}

static OrtStatus *create_session(const OrtEnv *env, const sard_source *source,
                                 const OrtSessionOptions *options, OrtSession **result) {
    options = options ? options : &default_session_options;
    OrtSession *session = memory_allocate_zeroed(NULL, sizeof *session);
    if (!session)
        return status_memory();
    queue_init(&session->queue);
    environment_settings shared = environment_read(env);
    session->log = choose_logger(options->plain.log, &shared.log);
    const logger *earlier = logger_use(&session->log);
    OrtStatus *status = fill_session(session, source, options, &shared);
    logger_use(earlier);
    if (status)
        session_destroy(session);
    *result = status ? NULL : session;
    return status;
}

OrtStatus *CreateSession(const OrtEnv *env, const ORTCHAR_T *path, const OrtSessionOptions *options,
                         OrtSession **result) {
    NEED(env, path, result);
    DECODE_PATH(decoded, path);
    return create_session(env, &(sard_source){.path = decoded}, options, result);
}

OrtStatus *CreateSessionFromArray(const OrtEnv *env, const void *data, size_t size,
                                  const OrtSessionOptions *options, OrtSession **result) {
    NEED(env, data, result);
    return create_session(env, &(sard_source){.data = data, .size = size}, options, result);
}

/* Stops recording first. */
static OrtStatus *write_profile(OrtSession *session, const char *path) {
    sard_error error;
    CHECK(status_of(sard_pool_set(session->pool, "profile", "0", &error), &error));
    return profile_save(path, session->pool, NULL);
}

void session_destroy(OrtSession *session) {
    const logger *earlier = logger_use(&session->log);
    OrtStatus *status =
        session->profile_path ? write_profile(session, session->profile_path) : NULL;
    if (status)
        log_message(SARD_LOG_WARNING, "the profile is lost: %s", GetErrorMessage(status));
    ReleaseStatus(status);
    logger_use(earlier);
    memory_free(session->profile_path);
    sard_pool_release(session->pool);
    sard_model_release(session->model);
    queue_destroy(&session->queue);
    memory_free(session);
}

void ReleaseSession(OrtSession *session) {
    if (session && queue_close(&session->queue))
        session_destroy(session);
}

/* Sessions do not share packed weights, so the container holds nothing. */

OrtStatus *CreatePrepackedWeightsContainer(OrtPrepackedWeightsContainer **result) {
    NEED(result);
    *result = memory_allocate(NULL, 0);
    return *result ? NULL : status_memory();
}

void ReleasePrepackedWeightsContainer(OrtPrepackedWeightsContainer *container) {
    memory_free(container);
}

OrtStatus *CreateSessionWithPrepackedWeightsContainer(const OrtEnv *env, const ORTCHAR_T *path,
                                                      const OrtSessionOptions *options,
                                                      OrtPrepackedWeightsContainer *container,
                                                      OrtSession **result) {
    (void)container;
    return CreateSession(env, path, options, result);
}

OrtStatus *CreateSessionFromArrayWithPrepackedWeightsContainer(
    const OrtEnv *env, const void *data, size_t size, const OrtSessionOptions *options,
    OrtPrepackedWeightsContainer *container, OrtSession **result) {
    (void)container;
    return CreateSessionFromArray(env, data, size, options, result);
}

/* A session's allocators and profile --------------------------------------------------------- */

OrtStatus *session_allocator(const OrtSession *session, const OrtMemoryInfo *place,
                             OrtAllocator **result) {
    const char *provider_name;
    CHECK(place_provider(place, &provider_name));
    int number;
    const char *own_name = sard_model_provider(session->model, &number);
    if (!place_is_host(place) && (!session->on_device || place->number != number))
        return status_invalid("the memory is on cuda:%d, but the session runs on %s:%d",
                              place->number, own_name, number);
    *result = place_is_host(place) ? session->on_host : session->on_device;
    return NULL;
}

OrtStatus *CreateAllocator(const OrtSession *session, const OrtMemoryInfo *place,
                           OrtAllocator **result) {
    NEED(session, place, result);
    return session_allocator(session, place, result);
}

/* After a failure the events are still there, for another call or for the session's release. */
OrtStatus *SessionEndProfiling(OrtSession *session, OrtAllocator *from, char **result) {
    NEED(session, from, result);
    char *path = atomic_exchange(&session->profile_path, NULL), *copy = NULL;
    OrtStatus *status = give_text(from, path ? path : "", path ? strlen(path) : 0, &copy);
    if (!status && path && (status = write_profile(session, path)))
        from->Free(from, copy);
    if (!status) {
        memory_free(path);
        *result = copy;
    } else if (path) {
        session->profile_path = path;
    }
    return status;
}

OrtStatus *SessionGetProfilingStartTimeNs(const OrtSession *session, uint64_t *result) {
    NEED(session, result);
    *result = session->profile_start;
    return NULL;
}

/* These options are for providers that Sard does not have. */
OrtStatus *SetEpDynamicOptions(OrtSession *session, const char *const *keys,
                               const char *const *texts, size_t count) {
    NEED(session);
    return count ? pairs_check(keys, texts, count) : status_invalid("no options were given");
}
