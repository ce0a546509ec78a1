#include "build/samples.h"

#include "base/os/path.h"
#include "classify/preprocess.h"
#include "formats/npy.h"
#include "frontend/failure.h"
#include "frontend/files.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* All samples are held in memory, and more than this would hardly change the calibrated ranges. */
enum {
    MOST_SAMPLES = 500
};

static bool is_required(const session *loaded, size_t index) {
    return port_is_required(sard_model_input(loaded->model, index));
}

static bool needs_several(const session *loaded) {
    size_t count = 0;
    for (size_t i = 0; i < loaded->input_count; i++)
        count += is_required(loaded, i);
    return count > 1;
}

/* Replaces the list of files with the list of the folders that hold .npy files. */
static void keep_folders(picture_list *files) {
    size_t kept = 0;
    for (size_t i = 0; i < files->count; i++) {
        char *path = files->paths[i];
        bool is_new = path_has_extension(path, ".npy") && strchr(path, '/');
        if (is_new)
            *strrchr(path, '/') = '\0';
        for (size_t earlier = kept; is_new && earlier > 0; earlier--)
            is_new = strcmp(files->paths[earlier - 1], path) != 0;
        if (is_new)
            files->paths[kept++] = path;
        else
            free(path);
    }
    files->count = kept;
}

sard_status samples_find(const char *folder, const session *loaded, sample_folder *result,
                         sard_error *error) {
    *result = (sample_folder){.files.other_extension = ".npy"};
    path_kind kind = path_examine(folder).kind;
    if (kind == PATH_MISSING)
        return fail(error, SARD_FILE_NOT_FOUND, "cannot open the calibration folder '%s': %s",
                    folder, strerror(errno));
    if (kind != PATH_FOLDER)
        return fail(error, SARD_INVALID_ARGUMENT, "'%s' is not a folder of samples", folder);
    TRY(pictures_add(&result->files, folder, error));
    if (needs_several(loaded))
        keep_folders(&result->files);
    if (result->files.count == 0)
        return fail(error, SARD_INVALID_ARGUMENT, "the calibration folder '%s' has no samples: %s",
                    folder,
                    needs_several(loaded) ? "each is a folder with a file NAME.npy for every input"
                                          : "each is a JPEG or PNG picture, or a .npy file");
    result->count = result->files.count < MOST_SAMPLES ? result->files.count : MOST_SAMPLES;
    return SARD_OK;
}

const char *samples_path(const sample_folder *samples, size_t index) {
    return samples->files.paths[index * samples->files.count / samples->count];
}

static sard_status read_array(const char *path, session *loaded, size_t index, sard_error *error) {
    sard_tensor_release(loaded->inputs[index]);
    loaded->inputs[index] = NULL;
    file_contents file;
    TRY(file_read_all(path, &file, error));
    sard_status status =
        npy_read(file.data, file.size, sard_model_input(loaded->model, index)->type,
                 &loaded->inputs[index], error);
    free(file.data);
    return status;
}

static sard_status read_named_array(const char *folder, session *loaded, size_t index,
                                    sard_error *error) {
    char *path = NULL;
    if (asprintf(&path, "%s/%s.npy", folder, sard_model_input(loaded->model, index)->name) < 0)
        return OUT_OF_MEMORY(error);
    char *name = path + strlen(folder) + 1;
    for (char *slash = name; (slash = strchr(slash, '/'));)
        *slash = '_';
    sard_status status = read_array(path, loaded, index, error);
    if (status != SARD_OK)
        error_prefix(error, "%s", name);
    free(path);
    return status;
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
    bool is_folder = needs_several(loaded);
    if (!is_folder && !path_has_extension(path, ".npy"))
        return read_picture(path, loaded, error);
    for (size_t i = 0; i < loaded->input_count; i++)
        if (is_required(loaded, i))
            TRY(is_folder ? read_named_array(path, loaded, i, error)
                          : read_array(path, loaded, i, error));
    return SARD_OK;
}
