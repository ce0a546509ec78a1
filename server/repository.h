/* The models that are served at one moment. A repository never changes. A reload makes a new one,
 * which shares the models whose files are as they were. */
#ifndef SERVER_REPOSITORY_H
#define SERVER_REPOSITORY_H

#include "server/served_model.h"

typedef struct model_version {
    char *name; /* UTF-8 */
    char version[20];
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
} repository_source;

/* In a folder, a model that fails is logged and listed as not ready, unless `previous` has that
 * version running, in which case that one stays. A single model that fails is an error. The caller
 * clears the result after a failure too. */
sard_status repository_load(const repository_source *source, const repository *previous,
                            repository *result, sard_error *error);
void repository_clear(repository *models);

/* Logs how a reload has changed the models. */
void repository_report_reload(const repository *before, const repository *after);

/* Finds a model, or returns NULL. If `version` is NULL, it takes the newest version that is ready,
 * or else the newest. */
const model_version *repository_find(const repository *models, const char *name,
                                     const char *version);

#endif
