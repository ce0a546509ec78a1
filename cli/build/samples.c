#include "build/samples.h"

#include "base/os/path.h"
#include "classify/preprocess.h"
#include "frontend/failure.h"
#include "frontend/files.h"
#include "model/inputs.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* All samples are held in memory, and more than this would hardly change the calibrated ranges. */
enum {
    MOST_SAMPLES = 500
};

static bool needs_several(const session *loaded) {
    size_t count = 0;
    for (size_t i = 0; i < loaded->input_count; i++)
        count += port_is_required(sard_model_input(loaded->model, i));
    return count > 1;
}

/* Keeps the .npz files, and the folders that hold .npy files. */
static void keep_folders(picture_list *files) {
    size_t kept = 0;
    for (size_t i = 0; i < files->count; i++) {
        char *path = files->paths[i];
        bool is_archive = path_has_extension(path, ".npz");
        ptrdiff_t folder_length = path_name(path) - path;
        bool is_new = path_has_extension(path, ".npy") && folder_length > 0;
        if (is_new)
            path[folder_length - is_path_separator(path[folder_length - 1])] = '\0';
        for (size_t earlier = kept; is_new && earlier > 0; earlier--)
            is_new = strcmp(files->paths[earlier - 1], path) != 0;
        if (is_new || is_archive)
            files->paths[kept++] = path;
        else
            free(path);
    }
    files->count = kept;
}

sard_status samples_find(const char *folder, const session *loaded, sample_folder *result,
                         sard_error *error) {
    *result = (sample_folder){.files.lists_arrays = true};
    path_kind kind = path_examine(folder).kind;
    if (kind == PATH_MISSING)
        return fail(error, SARD_FILE_NOT_FOUND, "cannot open the calibration folder '%s': %s",
                    folder, strerror(errno));
    if (kind != PATH_FOLDER && !path_has_extension(folder, ".npz"))
        return fail(error, SARD_INVALID_ARGUMENT,
                    "'%s' is neither a folder of samples nor a .npz file", folder);
    TRY(pictures_add(&result->files, folder, error));
    if (needs_several(loaded))
        keep_folders(&result->files);
    if (result->files.count == 0)
        return fail(error, SARD_INVALID_ARGUMENT, "the calibration folder '%s' has no samples: %s",
                    folder,
                    needs_several(loaded) ? "each is a .npz file, or a folder of files NAME.npy"
                                          : "each is a picture, a .npy file or a .npz file");
    result->count = result->files.count < MOST_SAMPLES ? result->files.count : MOST_SAMPLES;
    return SARD_OK;
}

const char *samples_path(const sample_folder *samples, size_t index) {
    return samples->files.paths[index * samples->files.count / samples->count];
}

/* A batch of a fixed size is filled with copies, since padding would count as data. */
static sard_status read_picture(const char *path, session *loaded, sard_error *error) {
    preprocessor settings;
    image picture;
    TRY(preprocessor_create(loaded, &settings, error));
    TRY(picture_load(path, &picture, error));
    size_t size = preprocessor_sample_size(&settings);
    size_t copies = settings.is_batch_fixed ? settings.batch_size : 1;
    float *batch = calloc(copies * size, sizeof *batch);
    sard_status status =
        batch ? preprocess(&settings, &picture, batch, error) : OUT_OF_MEMORY(error);
    if (status == SARD_OK)
        status = preprocessor_feed(&settings, batch, 1, loaded, error);
    free(batch);
    image_free(&picture);
    return status;
}

sard_status samples_read(const sample_folder *samples, size_t index, session *loaded,
                         sard_error *error) {
    const char *path = samples_path(samples, index);
    bool has_arrays = needs_several(loaded) || path_has_extension(path, ".npy") ||
                      path_has_extension(path, ".npz");
    return has_arrays ? inputs_read_sample(loaded, path, error) : read_picture(path, loaded, error);
}
