/* Finding files in a repository. */
#ifndef SERVER_REPOSITORY_PATHS_H
#define SERVER_REPOSITORY_PATHS_H

#include "base/os/path.h"
#include "sard.h"

#include <jansson.h>

typedef struct path_text {
    char text[PATH_BYTES];
} path_text;

/* A path that is too long becomes empty, which names no file. */
path_text path_in(const char *folder, const char *name);

/* Finds a file by its name, in any letter case. The result is empty if there is no such file. */
path_text path_in_any_case(const char *folder, const char *name);

bool path_is_folder(const char *path);

/* Chooses the file to load from a version's folder. `config` is as config_read gives it. */
path_text path_of_model(const char *folder, const json_t *config, const sard_options *options);

#endif
