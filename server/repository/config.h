/* A model's settings in a repository: Triton's config.pbtxt, and then Sard's config.json. */
#ifndef SERVER_REPOSITORY_CONFIG_H
#define SERVER_REPOSITORY_CONFIG_H

#include "server/core/served_model.h"

/* Changes `settings` as the files in a model's folder say, and warns of keys that have no effect.
 * It fails for a key that would change an answer or a route, and that Sard lacks.
 *
 * `*config` gets config.pbtxt in its JSON form, or NULL if there is none. That has only the keys of
 * model_config_message, and "labels", which maps outputs' names to lists of strings. The caller
 * releases it, after a failure too. */
sard_status config_read(const char *folder, const char *name, serving_settings *settings,
                        json_t **config, sard_error *error);

/* Does the same for the text of a config.pbtxt, without its labels. Warnings name `path`, and
 * there are none if that is NULL. */
sard_status config_parse(const char *data, size_t size, const char *path, const char *name,
                         serving_settings *settings, json_t **config, sard_error *error);

#endif
