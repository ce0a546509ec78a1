#include "formats/arrays.h"

#include "base/os/path.h"
#include "formats/npy.h"
#include "formats/npz.h"
#include "formats/tensor_proto.h"
#include "frontend/failure.h"
#include "frontend/layout.h"
#include "frontend/text.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static size_t port_count(const array_targets *targets) {
    return (targets->are_outputs ? sard_model_output_count
                                 : sard_model_input_count)(targets->model);
}

static const sard_port *port_at(const array_targets *targets, size_t index) {
    return (targets->are_outputs ? sard_model_output : sard_model_input)(targets->model, index);
}

/* Keeps letters, digits and what is harmless in a file name; all else becomes '_'. */
static file_stem make_stem(const char *name) {
    file_stem stem = {"_"};
    size_t length = 0;
    for (const char *end = name + strlen(name); name < end && length < STEM_LIMIT;) {
        int32_t code = utf8_next(&name, end);
        bool is_safe = code > 0xA0 || (code > 0 && code < 0x80 && isalnum(code)) ||
                       (length > 0 && (code == '.' || code == '-'));
        length += (size_t)utf8_write(is_safe ? (uint32_t)code : '_', stem.text + length);
    }
    /* On Windows, aux.npy and nul.npy are devices. */
    if (!name_is_ordinary(stem.text, strcspn(stem.text, "."))) {
        memmove(stem.text + 1, stem.text, length + 1);
        stem.text[0] = '_';
    }
    return stem;
}

/* Ignores case, as some file systems do. */
static bool is_taken(const file_stem *stems, size_t count, const file_stem *stem) {
    for (size_t i = 0; i < count; i++)
        if (strcasecmp(stems[i].text, stem->text) == 0)
            return true;
    return false;
}

/* Names that are safe as they stand go first, so that they never lose their file to another. */
void arrays_choose_stems(const array_targets *targets, file_stem *stems) {
    size_t count = port_count(targets);
    for (size_t i = 0; i < count; i++) {
        const char *name = port_at(targets, i)->name;
        file_stem stem = make_stem(name);
        if (strcmp(stem.text, name) == 0 && !is_taken(stems, count, &stem))
            stems[i] = stem;
    }
    for (size_t i = 0; i < count; i++) {
        if (stems[i].text[0] != '\0')
            continue;
        file_stem stem = make_stem(port_at(targets, i)->name);
        size_t length = strlen(stem.text);
        for (unsigned copy = 2; is_taken(stems, count, &stem); copy++)
            snprintf(stem.text + length, sizeof stem.text - length, "-%u", copy);
        stems[i] = stem;
    }
}

/* Takes over `value`. */
static sard_status store(const array_targets *targets, size_t index, sard_tensor *value,
                         sard_error *error) {
    if (!targets->values[index]) {
        targets->values[index] = value;
        return SARD_OK;
    }
    sard_tensor_release(value);
    return fail(error, SARD_INVALID_ARGUMENT, "%s '%s' is given twice",
                targets->are_outputs ? "output" : "input", port_at(targets, index)->name);
}

static sard_status narrow(const sard_tensor *wide, const sard_port *port, sard_tensor **result,
                          sard_error *error) {
    TRY(sard_tensor_convert(wide, port->type, result, error));
    const double *numbers = sard_tensor_data(wide);
    for (size_t i = 0; i < sard_tensor_count(wide); i++) {
        if (!isfinite(numbers[i]) ||
            isfinite(element_float64(port->type, sard_tensor_data(*result), (int64_t)i)))
            continue;
        sard_tensor_release(*result);
        return fail(error, SARD_INVALID_ARGUMENT, "element %zu of input '%s', %g, does not fit %s",
                    i, port->name, numbers[i], sard_type_name(port->type));
    }
    return SARD_OK;
}

sard_status arrays_read_npy(const array_targets *targets, size_t index, const uint8_t *data,
                            size_t size, sard_error *error) {
    const sard_port *port = port_at(targets, index);
    sard_tensor *value = NULL;
    TRY(npy_read(data, size, port->type, &value, error));
    if (!targets->are_outputs && sard_tensor_type(value) == SARD_FLOAT64 &&
        type_in(port->type, TYPE(FLOAT32) | TYPES_HALF)) {
        sard_tensor *wide = value;
        sard_status status = narrow(wide, port, &value, error);
        sard_tensor_release(wide);
        TRY(status);
    }
    return store(targets, index, value, error);
}

/* Whether `name` is the prefix and then the number of a port. */
static bool is_numbered(const array_targets *targets, const char *name, const char *prefix,
                        size_t *index) {
    size_t length = strlen(prefix);
    if (strncmp(name, prefix, length) != 0 || !isdigit((uint8_t)name[length]))
        return false;
    char *end = NULL;
    *index = strtoul(name + length, &end, 10);
    return !*end && *index < port_count(targets);
}

/* Finds a port by its name or its stem. Otherwise the array may be numbered, as numpy.savez and
 * ONNX's test data do it. */
static sard_status find_port(const array_targets *targets, const char *name, size_t *index,
                             sard_error *error) {
    sard_status status = (targets->are_outputs ? sard_model_find_output : sard_model_find_input)(
        targets->model, name, index, error);
    if (status == SARD_OK)
        return SARD_OK;
    size_t count = port_count(targets);
    file_stem *stems = calloc(count + 1, sizeof *stems);
    if (!stems)
        return OUT_OF_MEMORY(error);
    arrays_choose_stems(targets, stems);
    for (*index = 0; *index < count && strcmp(stems[*index].text, name) != 0;)
        ++*index;
    free(stems);
    bool is_found = *index < count || is_numbered(targets, name, "arr_", index) ||
                    is_numbered(targets, name, targets->are_outputs ? "output_" : "input_", index);
    return is_found ? SARD_OK : status;
}

static sard_status read_member(void *user, const char *name, const uint8_t *data, size_t size,
                               sard_error *error) {
    size_t index = 0;
    TRY(find_port(user, name, &index, error));
    sard_status status = arrays_read_npy(user, index, data, size, error);
    if (status != SARD_OK)
        error_prefix(error, "array '%s'", name);
    return status;
}

sard_status arrays_read_npz(const array_targets *targets, file_contents file, sard_error *error) {
    array_targets copy = *targets;
    return npz_visit(file.data, file.size, read_member, &copy, error);
}

/* A TensorProto's own name counts before its file's. */
static sard_status read_proto(const array_targets *targets, const char *stem, file_contents file,
                              sard_error *error) {
    sard_tensor *value = NULL;
    sard_string own;
    TRY(tensor_proto_read(file.data, file.size, &value, &own, error));
    char *name = strndup(own.data, own.length);
    size_t index = 0;
    sard_status status = name ? find_port(targets, name, &index, error) : OUT_OF_MEMORY(error);
    if (name && status != SARD_OK)
        status = find_port(targets, stem, &index, error);
    free(name);
    if (status == SARD_OK)
        return store(targets, index, value, error);
    sard_tensor_release(value);
    return status;
}

static sard_status read_entry(const array_targets *targets, const char *folder, const char *entry,
                              sard_error *error) {
    char *path = NULL;
    if (asprintf(&path, "%s/%s", folder, entry) < 0)
        return OUT_OF_MEMORY(error);
    file_contents file = {0};
    sard_status status = path_examine(path).kind == PATH_SPECIAL
                             ? fail(error, SARD_INVALID_FILE, "this is not a regular file")
                             : file_read_all(path, &file, error);
    *strrchr(path, '.') = '\0';
    const char *stem = path + strlen(folder) + 1;
    size_t index = 0;
    if (status == SARD_OK && path_has_extension(entry, ".pb"))
        status = read_proto(targets, stem, file, error);
    else if (status == SARD_OK && (status = find_port(targets, stem, &index, error)) == SARD_OK)
        status = arrays_read_npy(targets, index, file.data, file.size, error);
    if (status != SARD_OK)
        error_prefix(error, "%s", entry);
    free(file.data);
    free(path);
    return status;
}

/* ONNX's test data keeps a run's inputs and outputs in one folder. */
static sard_status read_folder(const array_targets *targets, const char *path, sard_error *error) {
    folder_listing entries;
    if (!folder_list(path, order_naturally, &entries))
        return fail(error, SARD_IO_ERROR, "cannot list the folder: %s", strerror(errno));
    sard_status status = SARD_OK;
    bool has_array = false;
    for (size_t i = 0; i < entries.count && status == SARD_OK; i++) {
        const char *entry = entries.names[i];
        if (!(path_has_extension(entry, ".npy") || path_has_extension(entry, ".pb")) ||
            name_matches(targets->are_outputs ? "input_[0-9]*.pb" : "output_[0-9]*.pb", entry))
            continue;
        has_array = true;
        status = read_entry(targets, path, entry, error);
    }
    folder_listing_free(&entries);
    return has_array ? status
                     : fail(error, SARD_INVALID_ARGUMENT, "the folder has no .npy or .pb file");
}

sard_status arrays_read(const array_targets *targets, const char *path, sard_error *error) {
    if (path_examine(path).kind == PATH_FOLDER)
        return read_folder(targets, path, error);
    file_contents file;
    TRY(file_read_all(path, &file, error));
    sard_status status = arrays_read_npz(targets, file, error);
    free(file.data);
    return status;
}
