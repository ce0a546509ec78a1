#include "server/core/queries.h"

#include "frontend/json_document.h"

#include <string.h>

const char query_too_large[] =
    "this call takes at most 64 KiB; models are loaded only from the repository";

static const char default_platform[] = "onnx_onnxv1";

int query_find_model(query *q) {
    const server *self = q->self;
    const char *name = q->name ? q->name : "";
    const model_version *entry = repository_find(&self->models, name, q->version);
    if (!self->has_loaded)
        return fail(&q->error, STATUS_UNAVAILABLE, "the models are still loading");
    if (!entry)
        return fail(&q->error, STATUS_NOT_FOUND, "unknown model '%s'%s%s%s", name,
                    q->version ? ", version " : "", q->version ? q->version : "",
                    self->settings.source.is_explicit ? ", or it is not loaded" : "");
    if (!entry->served)
        return fail(&q->error, STATUS_MODEL_NOT_READY, "model '%s' is not ready: %s", name,
                    entry->reason.message);
    q->served = entry->served;
    return STATUS_OK;
}

json_t *query_server_live(const query *q) {
    (void)q;
    return json_pack("{sb}", "live", true);
}

json_t *query_server_ready(const query *q) {
    return json_pack("{sb}", "ready", server_is_ready(q->self));
}

json_t *query_server_metadata(const query *q) {
    (void)q;
    return json_pack("{ss ss s[sssss]}", "name", "sard", "version", sard_version(), "extensions",
                     "binary_tensor_data", "classification", "model_configuration",
                     "model_repository", "statistics");
}

json_t *query_model_ready(const query *q) {
    return json_pack("{ss sb}", "name", q->served->signature.name, "ready", true);
}

static const char *platform_of(const signature *model) {
    const char *declared = member_text(model->config, "platform");
    return *declared ? declared : default_platform;
}

json_t *query_model_metadata(const query *q) {
    const repository *models = &q->self->models;
    const signature *model = &q->served->signature;
    json_t *versions = json_array();
    for (const model_version *e = models->entries; e < models->entries + models->count; e++)
        if (e->served && strcmp(e->name, model->name) == 0)
            json_array_append_new(versions, json_string(e->version));
    return json_pack("{ss so ss so so}", "name", model->name, "versions", versions, "platform",
                     platform_of(model), "inputs", signature_metadata(&model->inputs), "outputs",
                     signature_metadata(&model->outputs));
}

/* Clients read max_batch_size to learn whether `dims` leaves out the first axis. So the value in
 * config.pbtxt is reported even if requests are not joined. */
json_t *query_model_config(const query *q) {
    static const char *const echoed_keys[] = {"backend", "version_policy", "default_model_filename",
                                              "parameters", "model_transaction_policy"};
    const served_model *served = q->served;
    const signature *model = &served->signature;
    const json_t *declared = json_object_get(model->config, "max_batch_size");
    bool has_dims =
        json_object_get(model->config, "input") || json_object_get(model->config, "output");
    bool is_joined = served->max_batch > 1;
    json_int_t rows =
        declared || has_dims || !is_joined ? json_integer_value(declared) : served->max_batch;
    json_t *config = json_pack("{ss ss ss sI so so s[{sI}]}", "name", model->name, "platform",
                               platform_of(model), "backend", "sard", "max_batch_size", rows,
                               "input", signature_config(&model->inputs, true, rows > 0), "output",
                               signature_config(&model->outputs, false, rows > 0), "instance_group",
                               "count", (json_int_t)served->settings.workers);
    if (is_joined)
        json_object_set_new(config, "dynamic_batching",
                            json_pack("{sI}", "max_queue_delay_microseconds",
                                      (json_int_t)(served->settings.max_wait * 1e6 + 0.25)));
    for (size_t i = 0; i < COUNT_OF(echoed_keys); i++)
        if (json_object_get(model->config, echoed_keys[i]))
            json_object_set(config, echoed_keys[i], json_object_get(model->config, echoed_keys[i]));
    return config;
}

json_t *query_statistics(const query *q) {
    json_t *list = json_array();
    for (size_t i = 0; i < q->self->models.count; i++) {
        const model_version *entry = &q->self->models.entries[i];
        if (entry->served && (!q->name || strcmp(entry->name, q->name) == 0) &&
            (!q->name || !q->version || strcmp(entry->version, q->version) == 0))
            json_array_append_new(
                list, statistics_describe(&entry->served->statistics, &entry->served->signature));
    }
    return json_pack("{so}", "model_stats", list);
}

static void add_to_index(json_t *list, const char *name, const char *version, const char *reason) {
    json_array_append_new(list, json_pack("{so ss ss so}", "name", document_text(name), "version",
                                          version, "state", reason ? "UNAVAILABLE" : "READY",
                                          "reason", document_text(reason ? reason : "")));
}

json_t *query_repository_index(const query *q) {
    const repository *models = &q->self->models;
    const repository_source *source = &q->self->settings.source;
    json_t *list = json_array();
    for (size_t i = 0; i < models->count; i++) {
        const model_version *entry = &models->entries[i];
        if (entry->served || !q->lists_only_ready)
            add_to_index(list, entry->name, entry->version,
                         entry->served ? NULL : entry->reason.message);
    }
    folder_listing stored = {0};
    if (source->is_explicit && !q->lists_only_ready)
        repository_list(source, &stored, NULL);
    for (size_t i = 0; i < stored.count; i++)
        if (!repository_find(models, stored.names[i], NULL))
            add_to_index(list, stored.names[i], "", "unloaded");
    folder_listing_free(&stored);
    return list;
}

void query_control(const query *q, change_kind kind, peer *client, outcome_function *done) {
    if (!q->self->settings.source.is_explicit)
        done(client, STATUS_FORBIDDEN,
             "models are loaded and unloaded by name only with --model-control explicit");
    else if (kind == CHANGE_LOAD && q->has_parameters)
        done(client, STATUS_BAD_REQUEST,
             "a model and its configuration are loaded only from the repository, so this call "
             "takes no parameters");
    else
        loader_order(q->self, (repository_change){.kind = kind, .name = q->name ? q->name : ""},
                     client, done);
}
