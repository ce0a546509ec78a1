#include "server/repository.h"

#include "base/os/path.h"
#include "frontend/console.h"
#include "frontend/files.h"
#include "frontend/json_document.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

typedef struct loading {
    const repository_source *source;
    const repository *previous;
    repository *result;
    sard_error *error;
} loading;

typedef struct path_text {
    char text[PATH_BYTES];
} path_text;

/* A path that is too long becomes empty, which names no file. */
static path_text join(const char *folder, const char *name) {
    path_text path;
    if (snprintf(path.text, sizeof path.text, "%s/%s", folder, name) >= (int)sizeof path.text)
        path.text[0] = '\0';
    return path;
}

static bool is_folder(const char *path) {
    return path_examine(path).kind == PATH_FOLDER;
}

static sard_status read_number(const json_t *object, const char *key, double most, double *number,
                               sard_error *error) {
    const json_t *given = json_object_get(object, key);
    if (!given)
        return SARD_OK;
    *number = json_is_integer(given) ? json_number_value(given) : -1;
    if (*number < 0 || *number > most)
        return fail(error, SARD_INVALID_FILE, "\"%s\" must be a whole number from 0 to %.0f", key,
                    most);
    return SARD_OK;
}

/* The keys are Triton's, except for "independent_rows". */
static sard_status apply_config(json_t *config, const char *path, serving_settings *settings,
                                sard_error *error) {
    const json_t *batching = json_object_get(config, "dynamic_batching");
    if (!json_is_object(config) || (batching && !json_is_object(batching)))
        return fail(error, SARD_INVALID_FILE, "it and its \"dynamic_batching\" must be objects");
    double rows = (double)settings->max_batch, microseconds = settings->max_wait * 1e6;
    TRY(read_number(config, "max_batch_size", 1e6, &rows, error));
    TRY(read_number(batching, "max_queue_delay_microseconds", 1e9, &microseconds, error));
    settings->max_batch = (int64_t)rows;
    settings->max_wait = microseconds / 1e6;
    const json_t *is_independent = json_object_get(config, "independent_rows");
    if (is_independent && !json_is_boolean(is_independent))
        return fail(error, SARD_INVALID_FILE, "\"independent_rows\" must be true or false");
    if (is_independent)
        settings->has_independent_rows = json_is_true(is_independent);
    const char *key = NULL;
    json_t *setting = NULL;
    json_object_foreach(config, key, setting) {
        if (strcmp(key, "max_batch_size") != 0 && strcmp(key, "dynamic_batching") != 0 &&
            strcmp(key, "independent_rows") != 0)
            console_line(stderr, "warning: %s: \"%s\" has no effect", path, key);
    }
    return SARD_OK;
}

static sard_status read_config(const char *folder, serving_settings *settings, sard_error *error) {
    path_text path = join(folder, "config.json");
    if (path_examine(path.text).kind == PATH_MISSING)
        return SARD_OK;
    file_contents contents = {0};
    json_t *config = NULL;
    sard_status status = file_read_all(path.text, &contents, error);
    if (status == SARD_OK)
        status = document_parse(contents.data, contents.size, &config, error);
    if (status == SARD_OK)
        status = apply_config(config, path.text, settings, error);
    if (status != SARD_OK)
        error_prefix(error, "config.json");
    json_decref(config);
    free(contents.data);
    return status;
}

static model_version *add_entry(repository *models, const char *name, size_t name_length,
                                const char *version) {
    model_version *entries = realloc(models->entries, (models->count + 1) * sizeof *entries);
    if (!entries)
        return NULL;
    models->entries = entries;
    json_t *repaired = document_string(name, name_length);
    model_version entry = {.name = repaired ? strdup(json_string_value(repaired)) : NULL};
    json_decref(repaired);
    if (!entry.name)
        return NULL;
    snprintf(entry.version, sizeof entry.version, "%.*s", (int)sizeof entry.version - 1, version);
    entries[models->count] = entry;
    return &entries[models->count++];
}

static const char *last_part(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* A version's folder is always the same, but which of its files is served may change. */
static bool is_unchanged(const served_model *old, const char *path,
                         const serving_settings *settings) {
    return strcmp(last_part(sard_model_file(old->model, 0)), last_part(path)) == 0 &&
           sard_model_check_files(old->model, NULL) == SARD_OK &&
           old->settings.max_batch == settings->max_batch &&
           old->settings.has_independent_rows == settings->has_independent_rows &&
           old->settings.max_wait == settings->max_wait;
}

static const model_version *running_before(const loading *job, const model_version *entry) {
    const model_version *old = repository_find(job->previous, entry->name, entry->version);
    return old && old->served ? old : NULL;
}

/* `folder` holds the model's config.json; NULL for a single model. */
static sard_status load_entry(const loading *job, model_version *entry, const char *folder,
                              const char *path) {
    serving_settings settings = job->source->defaults;
    if (folder)
        TRY(read_config(folder, &settings, &entry->reason));
    const model_version *old = running_before(job, entry);
    if (old && is_unchanged(old->served, path, &settings)) {
        entry->served = served_model_retain(old->served);
        return SARD_OK;
    }
    sard_model *model = NULL;
    TRY(sard_model_load(&(sard_source){.path = path}, job->source->options, &model,
                        &entry->reason));
    TRY(served_model_start(model, entry->name, entry->version, &settings, job->source->outbox,
                           &entry->served, &entry->reason));
    console_line(stderr, "loaded %s, version %s, from %s", entry->name, entry->version, path);
    job->result->loaded_count++;
    return SARD_OK;
}

static void report_failure(const loading *job, model_version *entry) {
    const model_version *old = running_before(job, entry);
    console_line(stderr, "warning: %s%s%s %s: %s", entry->name, *entry->version ? ", version " : "",
                 entry->version, old ? "stays as it was" : "is not ready", entry->reason.message);
    job->result->failed_count++;
    if (old)
        entry->served = served_model_retain(old->served);
}

/* Finds a file by its name, in any letter case. The result is empty if there is no such file. */
static path_text find_file(const char *folder, const char *name) {
    path_text found = {.text = ""};
    folder_listing files;
    folder_list(folder, order_by_bytes, &files);
    for (size_t i = 0; i < files.count; i++)
        if (strcasecmp(files.names[i], name) == 0)
            found = join(folder, files.names[i]);
    folder_listing_free(&files);
    return found;
}

/* A model that cannot be read still has a time, and loading it gives the reason. */
static int64_t modified(const loading *job, const char *path) {
    int64_t nanoseconds = INT64_MIN;
    sard_source_modified(&(sard_source){.path = path}, job->source->options, &nanoseconds, NULL);
    return nanoseconds;
}

/* An engine is preferred, unless the ONNX file or its external data is newer. */
static path_text find_model_file(const loading *job, const char *folder) {
    path_text engine = find_file(folder, "model.sard"), onnx = find_file(folder, "model.onnx");
    if (!*onnx.text)
        return *engine.text ? engine : join(folder, "model.onnx");
    if (!*engine.text)
        return onnx;
    if (modified(job, engine.text) >= modified(job, onnx.text))
        return engine;
    console_line(stderr, "warning: %s is not used, since %s or its data is newer; build it again",
                 engine.text, last_part(onnx.text));
    return onnx;
}

static bool is_version(const char *name) {
    size_t digits = strspn(name, "0123456789");
    return digits > 0 && digits < 19 && !name[digits];
}

static int order_by_number(const void *a, const void *b) {
    long long left = strtoll(*(char *const *)a, NULL, 10),
              right = strtoll(*(char *const *)b, NULL, 10);
    return (left > right) - (left < right);
}

static sard_status load_versions(const loading *job, const char *name) {
    path_text folder = join(job->source->path, name);
    folder_listing versions;
    folder_list(folder.text, order_by_number, &versions);
    size_t count = 0;
    for (size_t i = 0; i < versions.count; i++)
        if (is_version(versions.names[i]))
            versions.names[count++] = versions.names[i];
    sard_status status = SARD_OK;
    for (size_t i = 0; status == SARD_OK && (i == 0 || i < count); i++) {
        const char *version = count > 0 ? versions.names[i] : "";
        model_version *entry = add_entry(job->result, name, strlen(name), version);
        if (!entry) {
            status = OUT_OF_MEMORY(job->error);
        } else if (count == 0) {
            error_write(&entry->reason, "it has no version: put the model in %s/1/model.onnx",
                        name);
            report_failure(job, entry);
        } else if (load_entry(job, entry, folder.text,
                              find_model_file(job, join(folder.text, version).text).text) !=
                   SARD_OK) {
            report_failure(job, entry);
        }
    }
    folder_listing_free(&versions);
    return status;
}

static sard_status load_folder(const loading *job) {
    const char *path = job->source->path;
    folder_listing models;
    if (!folder_list(path, order_by_bytes, &models))
        return fail(job->error, SARD_IO_ERROR, "cannot read '%s': %s", path, strerror(errno));
    sard_status status = SARD_OK;
    for (size_t i = 0; status == SARD_OK && i < models.count; i++)
        if (is_folder(join(path, models.names[i]).text))
            status = load_versions(job, models.names[i]);
    folder_listing_free(&models);
    if (status == SARD_OK && job->result->count == 0)
        console_line(stderr, "warning: '%s' holds no NAME/VERSION/model.onnx", path);
    return status;
}

static sard_status load_single(const loading *job) {
    const char *path = job->source->path, *name = last_part(path), *dot = strrchr(name, '.');
    size_t length = dot && dot > name ? (size_t)(dot - name) : strlen(name);
    model_version *entry = add_entry(job->result, name, length, "1");
    if (!entry)
        return OUT_OF_MEMORY(job->error);
    sard_status status = load_entry(job, entry, NULL, path);
    if (status != SARD_OK)
        *job->error = entry->reason;
    return status;
}

sard_status repository_load(const repository_source *source, const repository *previous,
                            repository *result, sard_error *error) {
    *result = (repository){0};
    loading job = {.source = source, .previous = previous, .result = result, .error = error};
    return is_folder(source->path) ? load_folder(&job) : load_single(&job);
}

void repository_report_reload(const repository *before, const repository *after) {
    size_t removed = 0, unchanged = after->count - after->loaded_count - after->failed_count;
    for (size_t i = 0; i < before->count; i++) {
        const model_version *old = &before->entries[i];
        removed += old->served && !repository_find(after, old->name, old->version);
    }
    if (after->loaded_count + removed == 0)
        console_line(stderr, "nothing was reloaded: %zu unchanged, %zu failed", unchanged,
                     after->failed_count);
    else
        console_line(stderr, "reloaded: %zu loaded, %zu removed, %zu unchanged, %zu failed",
                     after->loaded_count, removed, unchanged, after->failed_count);
}

void repository_clear(repository *models) {
    for (size_t i = 0; i < models->count; i++) {
        served_model_release(models->entries[i].served);
        free(models->entries[i].name);
    }
    free(models->entries);
    *models = (repository){0};
}

const model_version *repository_find(const repository *models, const char *name,
                                     const char *version) {
    const model_version *found = NULL;
    for (size_t i = 0; i < models->count; i++) {
        const model_version *entry = &models->entries[i];
        if (strcmp(entry->name, name) == 0 && (!version || strcmp(entry->version, version) == 0) &&
            (!found || entry->served || !found->served))
            found = entry;
    }
    return found;
}
