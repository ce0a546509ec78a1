/* Reading a calibration folder. */
#ifndef CLI_BUILD_SAMPLES_H
#define CLI_BUILD_SAMPLES_H

#include "classify/pictures.h"
#include "model/session.h"

typedef struct sample_folder {
    picture_list files; /* one for each sample */
    size_t count;       /* of the samples that are used, spread evenly over the files */
} sample_folder;

/* Fails if there are no samples. The caller frees `files` after a failure too. */
sard_status samples_find(const char *folder, const session *loaded, sample_folder *result,
                         sard_error *error);

/* The file or folder that holds a sample, for messages. */
const char *samples_path(const sample_folder *samples, size_t index);

/* Sets the session's inputs from a sample. An error's message does not include its path. */
sard_status samples_read(const sample_folder *samples, size_t index, session *loaded,
                         sard_error *error);

#endif
