/* Finding the pictures that a command line names. */
#ifndef CLI_CLASSIFY_PICTURES_H
#define CLI_CLASSIFY_PICTURES_H

#include "image/image.h"

typedef struct picture_list {
    char **paths;
    size_t count, capacity;
    bool lists_arrays; /* whether a folder's .npy and .npz files are listed too */
} picture_list;

/* Adds a file, or the pictures in and below a folder, in natural order. In a folder, a picture is
 * a file that is not hidden and has a picture's content or extension. Whatever cannot be read is
 * added too, so that picture_load reports it. */
sard_status pictures_add(picture_list *list, const char *path, sard_error *error);
void pictures_free(picture_list *list);

/* Reads and decodes a picture. An error's message does not include the path. */
sard_status picture_load(const char *path, image *result, sard_error *error);

#endif
