#include "server/repository/config.h"

#include "base/os/path.h"
#include "frontend/console.h"
#include "frontend/files.h"
#include "frontend/json_document.h"
#include "frontend/text.h"
#include "server/protobuf/messages.h"
#include "server/repository/paths.h"

#include <stdlib.h>
#include <string.h>

#define INVALID(error, ...) fail(error, SARD_INVALID_FILE, __VA_ARGS__)

/* The keys that would change an answer or a route, unless they are false. */
static const struct {
    const char *key, *lack;
} refused_keys[] = {
    {"ensemble_scheduling", "Sard does not run ensembles"},
    {"sequence_batching", "Sard keeps no state between the requests of a sequence"},
    {"batch_input", "Sard makes no inputs from the shape of a batch"},
    {"batch_output", "Sard splits outputs only by rows"},
    {"allow_ragged_batch", "Sard does not flatten requests into a ragged batch"},
    {"is_shape_tensor", "Sard has no shape tensors"},
    {"is_non_linear_format_io", "Sard takes tensors only in row-major order"},
    {"cc_model_filenames", "Sard does not choose a file by the GPU; use default_model_filename"},
    {"model_operations", "Sard loads no library that a repository names"},
    {"model_repository_agents", "Sard runs no agents on a model's files"},
    {"decoupled", "Sard gives one response to each request"},
};

/* Refuses or warns of each key that is not read, and removes it. The keys of the map "parameters"
 * are the user's own. */
static sard_status check_keys(json_t *value, const char *path, sard_error *error) {
    for (size_t i = 0; i < json_array_size(value); i++)
        TRY(check_keys(json_array_get(value, i), path, error));
    const char *key = NULL;
    json_t *member = NULL;
    void *next = NULL;
    json_object_foreach_safe(value, next, key, member) {
        for (size_t i = 0; i < COUNT_OF(refused_keys); i++)
            if (strcmp(key, refused_keys[i].key) == 0 && !json_is_false(member))
                return fail(error, SARD_UNSUPPORTED, "%s is not supported: %s", key,
                            refused_keys[i].lack);
        bool is_map = strcmp(key, "parameters") == 0;
        if (path && (json_is_null(member) || is_map))
            console_line(stderr, "warning: %s: \"%s\" has no effect", path, key);
        if (json_is_null(member))
            json_object_del(value, key);
        else if (!is_map)
            TRY(check_keys(member, path, error));
    }
    return SARD_OK;
}

static sard_status check_choice(const json_t *config, const char *key, const char *const *choices,
                                sard_error *error) {
    const char *given = member_text(config, key);
    for (; *choices; choices++)
        if (!*given || strcmp(given, *choices) == 0)
            return SARD_OK;
    return fail(error, SARD_UNSUPPORTED, "the %s '%s' is not supported: Sard runs ONNX models", key,
                given);
}

static sard_status check_file_name(const json_t *object, const char *key, sard_error *error) {
    const char *name = member_text(object, key);
    for (const char *part = name; *part; part += strcspn(part, "/\\"), part += *part != '\0') {
        size_t length = strcspn(part, "/\\");
        if (length == 0 || (length == 2 && memcmp(part, "..", 2) == 0) ||
            !name_is_ordinary(part, length))
            return INVALID(error, "%s must name a file within the model's folder, not '%s'", key,
                           name);
    }
    return SARD_OK;
}

static sard_status check_identity(const json_t *config, const char *name, sard_error *error) {
    static const char *const platforms[] = {"onnxruntime_onnx", "onnx_onnxv1", "tensorrt_plan",
                                            NULL};
    static const char *const backends[] = {"onnxruntime", "sard", "tensorrt", NULL};
    const char *declared = member_text(config, "name");
    if (*declared && strcmp(declared, name) != 0)
        return INVALID(error, "the name is '%s', but the model's folder is '%s'", declared, name);
    TRY(check_choice(config, "platform", platforms, error));
    TRY(check_choice(config, "backend", backends, error));
    const json_t *outputs = json_object_get(config, "output");
    for (size_t i = 0; i < json_array_size(outputs); i++)
        TRY(check_file_name(json_array_get(outputs, i), "label_filename", error));
    return check_file_name(config, "default_model_filename", error);
}

/* Triton serves the newest version, unless the policy says otherwise. */
static sard_status complete_policy(json_t *config, sard_error *error) {
    if (json_object_size(json_object_get(config, "version_policy")) == 0 &&
        json_object_set_new(config, "version_policy",
                            json_pack("{s{si}}", "latest", "num_versions", 1)) != 0)
        return OUT_OF_MEMORY(error);
    const json_t *policy = json_object_get(config, "version_policy");
    const json_t *latest = json_object_get(policy, "latest");
    const json_t *specific = json_object_get(policy, "specific");
    if (json_object_size(policy) > 1)
        return INVALID(error, "version_policy must be only one of latest, all and specific");
    if ((latest && member_number(latest, "num_versions") == 0) ||
        (specific && !json_object_get(specific, "versions")))
        return INVALID(error, "version_policy allows no version");
    return SARD_OK;
}

static sard_status read_number(const json_t *object, const char *key, double most, double *number,
                               sard_error *error) {
    const json_t *given = json_object_get(object, key);
    if (!given)
        return SARD_OK;
    *number = json_is_integer(given) ? json_number_value(given) : -1;
    if (*number < 0 || *number > most)
        return INVALID(error, "\"%s\" must be a whole number from 0 to %.0f", key, most);
    return SARD_OK;
}

/* Both files have these keys. */
static sard_status apply_batching(const json_t *config, serving_settings *settings,
                                  sard_error *error) {
    double rows = (double)settings->max_batch, microseconds = settings->max_wait * 1e6;
    TRY(read_number(config, "max_batch_size", INT32_MAX, &rows, error));
    TRY(read_number(json_object_get(config, "dynamic_batching"), "max_queue_delay_microseconds",
                    1e9, &microseconds, error));
    settings->max_batch = (int64_t)rows;
    settings->max_wait = microseconds / 1e6;
    return SARD_OK;
}

static void warn_if_unbatched(const json_t *config, const char *path,
                              const serving_settings *settings) {
    if (json_object_get(config, "dynamic_batching") && settings->max_batch <= 1)
        console_line(stderr, "warning: %s: \"dynamic_batching\" needs a \"max_batch_size\" above 1",
                     path);
}

static sard_status apply_triton(const json_t *config, serving_settings *settings,
                                sard_error *error) {
    const json_t *batching = json_object_get(config, "dynamic_batching");
    TRY(apply_batching(config, settings, error));
    /* By itself, max_batch_size only says that the first axis is the batch. */
    if (json_object_get(config, "max_batch_size") && !batching)
        settings->max_batch = 1;
    if (!json_object_get(config, "max_batch_size") && batching && settings->max_batch <= 1)
        settings->max_batch = 4; /* Triton's default */
    settings->may_go_unbatched = true;
    double queue =
        member_number(json_object_get(batching, "default_queue_policy"), "max_queue_size");
    if (queue > 0)
        settings->queue_limit = (size_t)queue;
    const json_t *groups = json_object_get(config, "instance_group");
    size_t workers = 0;
    for (size_t i = 0; i < json_array_size(groups); i++) {
        double count = 0;
        TRY(read_number(json_array_get(groups, i), "count", 1024, &count, error));
        settings->workers = workers += count > 0 ? (size_t)count : 1;
    }
    return SARD_OK;
}

sard_status config_parse(const char *data, size_t size, const char *path, const char *name,
                         serving_settings *settings, json_t **config, sard_error *error) {
    TRY(proto_parse_text(data, size, &model_config_message, config, error));
    TRY(check_identity(*config, name, error));
    TRY(check_keys(*config, path, error));
    TRY(complete_policy(*config, error));
    return apply_triton(*config, settings, error);
}

/* The file may be empty. PowerShell saves text as UTF-16, so that is converted. The caller frees
 * the contents. */
static sard_status read_text(const char *path, file_contents *contents, sard_error *error) {
    path_facts file = path_examine(path);
    if (file.kind != PATH_FILE || file.size > 0)
        TRY(file_read_all(path, contents, error));
    if (contents->size < 2 ||
        (memcmp(contents->data, "\xff\xfe", 2) != 0 && memcmp(contents->data, "\xfe\xff", 2) != 0))
        return SARD_OK;
    char *converted = NULL;
    TRY(text_convert("UTF-16", contents->data, contents->size, &converted, error));
    free(contents->data);
    *contents = (file_contents){.data = (uint8_t *)converted, .size = strlen(converted)};
    return SARD_OK;
}

/* Each line is the label of one class. */
static sard_status read_labels(const char *path, json_t *labels, sard_error *error) {
    file_contents contents = {0};
    char *text = NULL;
    sard_status status = read_text(path, &contents, error);
    if (status == SARD_OK)
        status = text_decode(contents.data, contents.size, &text, error);
    for (const char *line = text; status == SARD_OK && *line;) {
        size_t length = strcspn(line, "\r\n");
        if (json_array_append_new(labels, json_stringn(line, length)) != 0)
            status = OUT_OF_MEMORY(error);
        line += length + (line[length] == '\r');
        line += *line == '\n';
    }
    free(text);
    free(contents.data);
    return status;
}

static sard_status add_labels(const char *folder, json_t *config, sard_error *error) {
    const json_t *outputs = json_object_get(config, "output");
    json_t *all = json_object();
    if (json_object_set_new(config, "labels", all) != 0)
        return OUT_OF_MEMORY(error);
    for (size_t i = 0; i < json_array_size(outputs); i++) {
        const json_t *output = json_array_get(outputs, i);
        const char *file = member_text(output, "label_filename");
        if (!*file)
            continue;
        json_t *labels = json_array();
        sard_status status = json_object_set_new(all, member_text(output, "name"), labels) == 0
                                 ? read_labels(path_in(folder, file).text, labels, error)
                                 : OUT_OF_MEMORY(error);
        if (status != SARD_OK) {
            error_prefix(error, "the labels in '%s'", file);
            return status;
        }
    }
    return SARD_OK;
}

static sard_status read_triton(const char *folder, const char *name, serving_settings *settings,
                               json_t **config, sard_error *error) {
    path_text path = path_in_any_case(folder, "config.pbtxt");
    if (!*path.text)
        return SARD_OK;
    file_contents contents = {0};
    sard_status status = read_text(path.text, &contents, error);
    if (status == SARD_OK)
        status = config_parse((char *)contents.data, contents.size, path.text, name, settings,
                              config, error);
    if (status == SARD_OK)
        status = add_labels(folder, *config, error);
    if (status == SARD_OK)
        warn_if_unbatched(*config, path.text, settings);
    else
        error_prefix(error, "config.pbtxt");
    free(contents.data);
    return status;
}

/* The keys are Triton's, except for "independent_rows". */
static sard_status apply_json(json_t *config, const char *path, serving_settings *settings,
                              sard_error *error) {
    const json_t *batching = json_object_get(config, "dynamic_batching");
    if (!json_is_object(config) || (batching && !json_is_object(batching)))
        return INVALID(error, "it and its \"dynamic_batching\" must be objects");
    TRY(apply_batching(config, settings, error));
    warn_if_unbatched(config, path, settings);
    const json_t *is_independent = json_object_get(config, "independent_rows");
    if (is_independent && !json_is_boolean(is_independent))
        return INVALID(error, "\"independent_rows\" must be true or false");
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

static sard_status read_json(const char *folder, serving_settings *settings, sard_error *error) {
    path_text path = path_in(folder, "config.json");
    if (path_examine(path.text).kind == PATH_MISSING)
        return SARD_OK;
    file_contents contents = {0};
    json_t *config = NULL;
    sard_status status = file_read_all(path.text, &contents, error);
    if (status == SARD_OK)
        status = document_parse(contents.data, contents.size, &config, error);
    if (status == SARD_OK)
        status = apply_json(config, path.text, settings, error);
    if (status != SARD_OK)
        error_prefix(error, "config.json");
    json_decref(config);
    free(contents.data);
    return status;
}

sard_status config_read(const char *folder, const char *name, serving_settings *settings,
                        json_t **config, sard_error *error) {
    *config = NULL;
    TRY(read_triton(folder, name, settings, config, error));
    return read_json(folder, settings, error);
}
