#include "server/repository/repository.h"

#include "frontend/console.h"
#include "frontend/json_document.h"
#include "server/repository/config.h"
#include "server/repository/paths.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

typedef struct loading {
    const repository_source *source;
    const repository *previous;
    repository_change change;
    repository *result;
    sard_error *error;
} loading;

/* One model of a folder. Its versions share these settings, or the reason that there are none. */
typedef struct stored_model {
    const char *name;
    path_text folder;
    serving_settings settings;
    json_t *config;
    sard_status status;
    sard_error problem;
} stored_model;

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

static sard_status keep_entry(const loading *job, const model_version *old) {
    model_version *entry = add_entry(job->result, old->name, strlen(old->name), old->version);
    if (!entry)
        return OUT_OF_MEMORY(job->error);
    entry->served = old->served ? served_model_retain(old->served) : NULL;
    entry->reason = old->reason;
    return SARD_OK;
}

/* One version */

/* A version's folder is always the same, but which of its files is served may change. */
static bool is_unchanged(const served_model *old, const char *path, const stored_model *model) {
    const serving_settings *before = &old->settings, *now = &model->settings;
    const json_t *config = old->signature.config;
    return strcmp(path_name(sard_model_file(old->model, 0)), path_name(path)) == 0 &&
           sard_model_check_files(old->model, NULL) == SARD_OK &&
           (config == model->config || json_equal(config, model->config)) &&
           before->max_batch == now->max_batch && before->max_wait == now->max_wait &&
           before->has_independent_rows == now->has_independent_rows;
}

static const model_version *running_before(const loading *job, const char *name,
                                           const char *version) {
    const model_version *old = repository_find(job->previous, name, version);
    return old && old->served ? old : NULL;
}

static sard_status load_entry(const loading *job, model_version *entry, const stored_model *stored,
                              const char *path) {
    const model_version *old = running_before(job, entry->name, entry->version);
    if (old && is_unchanged(old->served, path, stored)) {
        entry->served = served_model_retain(old->served);
        return SARD_OK;
    }
    sard_model *model = NULL;
    TRY(sard_model_load(&(sard_source){.path = path}, job->source->options, &model,
                        &entry->reason));
    TRY(served_model_start(model, entry->name, entry->version, stored->config, &stored->settings,
                           job->source->outbox, &entry->served, &entry->reason));
    console_line(stderr, "loaded %s, version %s, from %s", entry->name, entry->version, path);
    job->result->loaded_count++;
    return SARD_OK;
}

static void report_failure(const loading *job, model_version *entry) {
    const model_version *old = running_before(job, entry->name, entry->version);
    error_write(job->error, "%s%s%s %s: %s", entry->name, *entry->version ? ", version " : "",
                entry->version, old ? "stays as it was" : "is not ready", entry->reason.message);
    console_line(stderr, "warning: %s", job->error->message);
    job->result->failed_count++;
    if (old)
        entry->served = served_model_retain(old->served);
}

/* `version` is "" for a model that has none. */
static sard_status load_version(const loading *job, const stored_model *model,
                                const char *version) {
    model_version *entry = add_entry(job->result, model->name, strlen(model->name), version);
    if (!entry)
        return OUT_OF_MEMORY(job->error);
    path_text folder = path_in(model->folder.text, version);
    if (model->status != SARD_OK)
        entry->reason = model->problem;
    else if (!*version)
        error_write(&entry->reason, "it has no version: put the model in %s/1/model.onnx",
                    model->name);
    else
        load_entry(job, entry, model,
                   path_of_model(folder.text, model->config, job->source->options).text);
    if (!entry->served)
        report_failure(job, entry);
    return SARD_OK;
}

/* One model */

static bool is_version(const char *name) {
    size_t digits = strspn(name, "0123456789");
    return digits > 0 && digits < 19 && !name[digits];
}

static int order_versions(const char *a, const char *b) {
    long long left = strtoll(a, NULL, 10), right = strtoll(b, NULL, 10);
    return (left > right) - (left < right);
}

static int order_newest_first(const void *a, const void *b) {
    return order_versions(*(char *const *)b, *(char *const *)a);
}

static sard_status load_listed(const loading *job, const stored_model *model, const json_t *list) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        char version[24];
        snprintf(version, sizeof version, "%" JSON_INTEGER_FORMAT,
                 json_integer_value(json_array_get(list, i)));
        if (!repository_find(job->result, model->name, version))
            TRY(load_version(job, model, version));
    }
    return SARD_OK;
}

/* Tries the newest `most` versions. Where one fails, an older one that was running stays. */
static sard_status load_newest(const loading *job, const stored_model *model, size_t most,
                               const folder_listing *versions) {
    size_t tried = 0, ready = 0;
    for (size_t i = 0; i < versions->count && ready < most; i++) {
        const char *version = versions->names[i];
        if (!is_version(version) || (tried >= most && !running_before(job, model->name, version)))
            continue;
        TRY(load_version(job, model, version));
        tried++;
        ready += job->result->entries[job->result->count - 1].served != NULL;
    }
    return tried > 0 ? SARD_OK : load_version(job, model, "");
}

static void skip_leading_zeros(const stored_model *model, folder_listing *versions) {
    size_t count = 0;
    for (size_t i = 0; i < versions->count; i++) {
        char *name = versions->names[i];
        if (is_version(name) && name[0] == '0' && name[1])
            console_line(stderr, "warning: %s/%s is skipped, as in Triton: it has a leading zero",
                         model->folder.text, name);
        else
            versions->names[count++] = name;
    }
    versions->count = count;
}

/* Reports the model's problem for each version that was running, and keeps those. */
static sard_status keep_running(const loading *job, const stored_model *model) {
    size_t count = job->result->count;
    for (size_t i = 0; i < job->previous->count; i++) {
        const model_version *old = &job->previous->entries[i];
        if (old->served && strcmp(old->name, model->name) == 0)
            TRY(load_version(job, model, old->version));
    }
    return job->result->count > count ? SARD_OK : load_version(job, model, "");
}

static sard_status load_model(const loading *job, const char *name) {
    stored_model model = {.name = name,
                          .folder = path_in(job->source->path, name),
                          .settings = job->source->defaults};
    folder_listing versions;
    if (!folder_list(model.folder.text, order_newest_first, &versions)) {
        model.status = fail(&model.problem, SARD_IO_ERROR, "cannot read '%s': %s",
                            model.folder.text, strerror(errno));
        return keep_running(job, &model);
    }
    model.status =
        config_read(model.folder.text, name, &model.settings, &model.config, &model.problem);
    if (model.config)
        skip_leading_zeros(&model, &versions);
    const json_t *policy =
        model.status == SARD_OK ? json_object_get(model.config, "version_policy") : NULL;
    const json_t *listed = json_object_get(json_object_get(policy, "specific"), "versions");
    size_t most = (size_t)member_number(json_object_get(policy, "latest"), "num_versions");
    sard_status status = listed ? load_listed(job, &model, listed)
                                : load_newest(job, &model, most ? most : SIZE_MAX, &versions);
    folder_listing_free(&versions);
    json_decref(model.config);
    return status;
}

/* The folder */

/* What cannot be examined is not known to be gone. Loading it gives the cause. */
static bool may_be_folder(const char *path) {
    path_kind kind = path_examine(path).kind;
    return kind == PATH_FOLDER || (kind == PATH_MISSING && errno != ENOENT && errno != ENOTDIR);
}

sard_status repository_list(const repository_source *source, folder_listing *names,
                            sard_error *error) {
    if (!folder_list(source->path, order_by_bytes, names))
        return fail(error, SARD_IO_ERROR, "cannot read '%s': %s", source->path, strerror(errno));
    size_t count = 0;
    for (size_t i = 0; i < names->count; i++)
        if (may_be_folder(path_in(source->path, names->names[i]).text))
            names->names[count++] = names->names[i];
    names->count = count;
    return SARD_OK;
}

static sard_status check_stored(const loading *job, const folder_listing *stored,
                                const char *name) {
    for (size_t i = 0; i < stored->count; i++)
        if (strcmp(stored->names[i], name) == 0)
            return SARD_OK;
    return fail(job->error, SARD_FILE_NOT_FOUND, "the repository has no model '%s'", name);
}

static bool is_to_be_loaded(const loading *job, const char *name) {
    if (job->change.name)
        return job->change.kind == CHANGE_LOAD && strcmp(name, job->change.name) == 0;
    if (!job->source->is_explicit)
        return true;
    if (job->change.kind == CHANGE_RELOAD)
        return repository_find(job->previous, name, NULL) != NULL;
    const char **first = job->source->first_names;
    while (*first && strcmp(*first, "*") != 0 && strcmp(*first, name) != 0)
        first++;
    return *first != NULL;
}

static int order_entries(const void *a, const void *b) {
    const model_version *left = a, *right = b;
    int order = strcmp(left->name, right->name);
    return order ? order : order_versions(left->version, right->version);
}

static sard_status load_folder(const loading *job, const folder_listing *stored) {
    const char *named = job->change.name, **first = job->source->first_names;
    bool was_served = named && repository_find(job->previous, named, NULL);
    if (named && !(job->change.kind == CHANGE_UNLOAD && was_served))
        TRY(check_stored(job, stored, named));
    for (; job->change.kind == CHANGE_START && first && *first; first++)
        if (strcmp(*first, "*") != 0)
            TRY(check_stored(job, stored, *first));
    for (size_t i = 0; named && i < job->previous->count; i++)
        if (strcmp(job->previous->entries[i].name, named) != 0)
            TRY(keep_entry(job, &job->previous->entries[i]));
    for (size_t i = 0; i < stored->count; i++)
        if (is_to_be_loaded(job, stored->names[i]))
            TRY(load_model(job, stored->names[i]));
    if (job->result->count > 0)
        qsort(job->result->entries, job->result->count, sizeof(model_version), order_entries);
    if (job->change.kind == CHANGE_UNLOAD && was_served)
        console_line(stderr, "unloaded %s", named);
    if (!named && stored->count == 0)
        console_line(stderr, "warning: '%s' holds no NAME/VERSION/model.onnx", job->source->path);
    return SARD_OK;
}

static sard_status load_single(const loading *job) {
    const char *path = job->source->path, *name = path_name(path), *dot = strrchr(name, '.');
    size_t length = dot && dot > name ? (size_t)(dot - name) : strlen(name);
    model_version *entry = add_entry(job->result, name, length, "1");
    if (!entry)
        return OUT_OF_MEMORY(job->error);
    sard_status status =
        load_entry(job, entry, &(stored_model){.settings = job->source->defaults}, path);
    if (status != SARD_OK)
        *job->error = entry->reason;
    return status;
}

sard_status repository_load(const repository_source *source, const repository *previous,
                            repository_change change, repository *result, sard_error *error) {
    *result = (repository){0};
    loading job = {
        .source = source, .previous = previous, .change = change, .result = result, .error = error};
    if (!source->is_explicit && !path_is_folder(source->path))
        return load_single(&job);
    folder_listing stored;
    TRY(repository_list(source, &stored, error));
    sard_status status = load_folder(&job, &stored);
    folder_listing_free(&stored);
    return status;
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
