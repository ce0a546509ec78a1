/* Named arrays, as a sample or saved outputs have them: one .npz file, or a folder with a file
 * NAME.npy or NAME.pb for each. */
#ifndef CLI_FORMATS_ARRAYS_H
#define CLI_FORMATS_ARRAYS_H

#include "frontend/files.h"

enum {
    STEM_LIMIT = 200 /* bytes; file systems allow 255 in a name */
};

typedef struct file_stem {
    char text[STEM_LIMIT + 24];
} file_stem;

/* The ports that the arrays are for: a model's inputs or its outputs. */
typedef struct array_targets {
    const sard_model *model;
    bool are_outputs;
    sard_tensor **values; /* one for each port; an array for one that is set is an error */
} array_targets;

/* Fills a zeroed stem for each port, which names its file in a folder. Unsafe characters become
 * '_', and stems that would be the same get a number. */
void arrays_choose_stems(const array_targets *targets, file_stem *stems);

/* Reads a .npy file for a port. For an input of floats, float64 is rounded to its type. */
sard_status arrays_read_npy(const array_targets *targets, size_t index, const uint8_t *data,
                            size_t size, sard_error *error);

/* An array that no port is named after is an error. The messages leave out the path. */
sard_status arrays_read_npz(const array_targets *targets, file_contents file, sard_error *error);
sard_status arrays_read(const array_targets *targets, const char *path, sard_error *error);

#endif
