/* The models that are served at one moment. A repository never changes. Each change makes a new
 * one, which shares the models whose files are as they were. */
#ifndef SERVER_REPOSITORY_REPOSITORY_H
#define SERVER_REPOSITORY_REPOSITORY_H

#include "base/os/path.h"
#include "server/core/served_model.h"

typedef struct model_version {
    char *name; /* UTF-8 */
    char version[24];
    served_model *served; /* NULL when it is not ready */
    sard_error reason;    /* why it is not ready */
} model_version;

typedef struct repository {
    model_version *entries; /* by name, then oldest version first */
    size_t count;
    size_t loaded_count, failed_count; /* in the load that made it; the others are unchanged */
} repository;

typedef struct repository_source {
    const char *path; /* one model, or a folder of NAME/VERSION/model.onnx or model.sard */
    const sard_options *options;
    serving_settings defaults;
    mailbox *outbox;

    /* Under explicit control, a model of the folder is served only once it has been asked for. */
    bool is_explicit;
    const char **first_names; /* those asked for at the start, or "*" for all; ends with NULL */
} repository_source;

typedef enum change_kind {
    CHANGE_START,
    CHANGE_RELOAD,
    CHANGE_LOAD, /* These two have a name, and leave the other models as they are. */
    CHANGE_UNLOAD
} change_kind;

typedef struct repository_change {
    change_kind kind;
    const char *name; /* It is only compared with the names of the folder's models. */
} repository_change;

/* In a folder, a version that fails is logged and listed as not ready, unless `previous` has it
 * running, in which case that one stays. The result is then still SARD_OK, and `error` has the last
 * such reason. A single model that fails is an error. The caller clears the result either way. */
sard_status repository_load(const repository_source *source, const repository *previous,
                            repository_change change, repository *result, sard_error *error);
void repository_clear(repository *models);

/* Lists the names of the models in the source's folder, whether they are served or not. */
sard_status repository_list(const repository_source *source, folder_listing *names,
                            sard_error *error);

/* Logs how a reload has changed the models. */
void repository_report_reload(const repository *before, const repository *after);

/* Finds a model, or returns NULL. If `version` is NULL, it takes the newest version that is ready,
 * or else the newest. */
const model_version *repository_find(const repository *models, const char *name,
                                     const char *version);

#endif
