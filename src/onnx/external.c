/* Tensors whose bytes lie in other files, which must be in the model's folder. */
#include "onnx/importer.h"

#include "base/os/path.h"

#include <string.h>

/* Some exporters write a file for each tensor, and a process has few descriptors. */
#define MAX_OPEN_DATA_FILES 128

typedef struct data_file {
    const char *real_path; /* NULL for one that is attached, or given as bytes */
    const sard_source *given;
    file_range attached;
    bool is_counted;
    file *opened;     /* NULL when there were too many to keep it open */
    file_stamp stamp; /* from when it was first opened */
} data_file;

/* Several locations may lead to one file. */
typedef struct data_location {
    data_file *data;
    const char *path; /* with no link followed; NULL if `real_path` is */
    bool is_reported;
} data_location;

/* Returns the rule that a location breaks, or NULL if it stays inside the folder. */
static const char *broken_rule(span location) {
    static const char relative[] = "be a relative path inside the model's folder, without '..'";
    if (location.size == 0 || location.data[0] == '/' || location.data[0] == '\\' ||
        memchr(location.data, 0, location.size))
        return relative;
    for (size_t start = 0, end = 0; end <= location.size; end++) {
        if (end < location.size && location.data[end] != '/' && location.data[end] != '\\')
            continue;
        if (span_equals((span){location.data + start, end - start}, ".."))
            return relative;
        if (!name_is_ordinary((const char *)location.data + start, end - start))
            return "name no drive, device or stream, and no part of it may end in a dot or a space";
        start = end + 1;
    }
    return NULL;
}

static const char *folder_of(importer *in, const char *path) {
    size_t length = (size_t)(path_name(path) - path);
    return length > 0 ? arena_text(&in->scratch, path, length) : ".";
}

/* Both are real paths. */
static bool is_within(const char *path, const char *folder) {
    size_t length = strlen(folder);
    return strncmp(path, folder, length) == 0 && (path[length] == '/' || folder[length - 1] == '/');
}

/* Skips `prefix` and exactly `count` lowercase hexadecimal digits. Returns the rest, or NULL. */
static const char *skip_digits(const char *path, const char *prefix, size_t count) {
    if (strncmp(path, prefix, strlen(prefix)) != 0)
        return NULL;
    path += strlen(prefix);
    return strspn(path, "0123456789abcdef") == count ? path + count : NULL;
}

/* In Hugging Face's cache, CACHE/REPOSITORY/snapshots/... holds links to
 * CACHE/REPOSITORY/blobs/NAME. That is the file, or a link to CACHE/blobs/XX/HASH, which
 * repositories share. `repository` is the length of its part of `folder`. */
static bool is_blob_of(const char *path, const char *folder, size_t repository) {
    static const char blobs[] = "/blobs/";
    if (strncmp(path, folder, repository) == 0 &&
        strncmp(path + repository, blobs, strlen(blobs)) == 0)
        return !strchr(path + repository + strlen(blobs), '/');
    const char *name = memrchr(folder, '/', repository);
    if (!name || !memmem(name, (size_t)(folder + repository - name), "--", 2) ||
        strncmp(path, folder, (size_t)(name - folder)) != 0)
        return false;
    const char *shared = path + (name - folder);
    const char *hash = skip_digits(shared, blobs, 2),
               *end = hash ? skip_digits(hash, "/", 64) : NULL;
    return end && !*end && strncmp(hash + 1, shared + strlen(blobs), 2) == 0;
}

static bool is_cached_blob(const char *path, const char *folder) {
    for (const char *found = folder; (found = strstr(found, "/snapshots/")); found++)
        if (is_blob_of(path, folder, (size_t)(found - folder)))
            return true;
    return false;
}

/* Links may lead within the folder, or to where the model's own file really is. */
static sard_status check_confined(importer *in, span location, const char *path,
                                  const char *folder) {
    TRY(file_real_path(folder, &in->scratch, &folder, in->error));
    if (is_within(path, folder) || is_cached_blob(path, folder))
        return SARD_OK;
    if (in->source->path) {
        const char *model;
        TRY(file_real_path(in->source->path, &in->scratch, &model, in->error));
        if (!(folder = folder_of(in, model)))
            return fail_memory(in->error);
        if (is_within(path, folder))
            return SARD_OK;
    }
    return fail(in->error, SARD_INVALID_MODEL,
                "its external data '%.*s' is a link to a file outside the model's folder",
                SPAN_TEXT(location));
}

static sard_status resolve_location(importer *in, span location, const char **path,
                                    const char **real_path) {
    const char *rule = broken_rule(location);
    if (rule)
        return fail(in->error, SARD_INVALID_MODEL, "its external data location '%.*s' must %s",
                    SPAN_TEXT(location), rule);
    if (!in->source->path && !in->options->data_folder)
        return fail(in->error, SARD_INVALID_ARGUMENT,
                    "it has external data in '%.*s': load the model from its path, or set the "
                    "option 'data_folder'",
                    SPAN_TEXT(location));
    const char *folder =
        in->source->path ? folder_of(in, in->source->path) : in->options->data_folder;
    if (folder && !*folder)
        folder = ".";
    const char *name = arena_text(&in->scratch, (const char *)location.data, location.size);
    *path = folder && name
                ? arena_format(&in->scratch, "%s%s%s", folder, path_separator_after(folder), name)
                : NULL;
    if (!*path)
        return fail_memory(in->error);
    sard_status status = file_real_path(*path, &in->scratch, real_path, in->error);
    if (status != SARD_OK) {
        error_prefix(in->error, "its external data cannot be read");
        return status;
    }
    return check_confined(in, location, *real_path, folder);
}

static sard_status find_attached(importer *in, span location, file_range *range) {
    const file_range *found =
        table_find(&in->options->attached->data, location.data, location.size);
    if (!found)
        return fail(in->error, SARD_INVALID_FILE, "its external data '%.*s' is not in the engine",
                    SPAN_TEXT(location));
    *range = *found;
    return SARD_OK;
}

/* "./weights.bin" and "weights.bin" are one file. */
static const sard_source *find_given(const importer *in, span location) {
    const model_overrides *overrides = in->options->overrides;
    if (!overrides)
        return NULL;
    const sard_source *given = table_find(&overrides->data_files, location.data, location.size);
    if (!given && location.size > 2 && memcmp(location.data, "./", 2) == 0)
        return table_find(&overrides->data_files, location.data + 2, location.size - 2);
    return given;
}

static sard_status find_location(importer *in, span location, data_location **result) {
    if ((*result = table_find(&in->data_locations, location.data, location.size)))
        return SARD_OK;
    data_file wanted = {.given = find_given(in, location)};
    data_location found = {0};
    if (!wanted.given)
        TRY(in->options->attached ? find_attached(in, location, &wanted.attached)
                                  : resolve_location(in, location, &found.path, &wanted.real_path));
    const char *real = wanted.real_path;
    if (!real || !(found.data = table_find(&in->data_paths, real, strlen(real)))) {
        found.data = arena_copy(&in->scratch, &wanted, sizeof wanted);
        if (!found.data || (real && !table_put(&in->data_paths, real, strlen(real), found.data)))
            return fail_memory(in->error);
    }
    *result = arena_copy(&in->scratch, &found, sizeof found);
    return *result && table_put(&in->data_locations, location.data, location.size, *result)
               ? SARD_OK
               : fail_memory(in->error);
}

static sard_status open_file(importer *in, data_file *data, file **borrowed) {
    if (data->opened)
        return SARD_OK;
    file **result = in->open_data_files == MAX_OPEN_DATA_FILES ? borrowed : &data->opened;
    TRY(data->real_path ? file_open(data->real_path, result, in->error)
        : data->given   ? file_open_source(data->given, result, in->error)
                        : file_open_part(data->attached, result, in->error));
    if (data->is_counted && !file_stamps_match(&data->stamp, &(*result)->stamp))
        return fail_changed((*result)->path, in->error);
    data->stamp = (*result)->stamp;
    if (data->opened) {
        if (!data->given)
            file_allow_mapping(data->opened, in->options->maps_weights);
        in->open_data_files++;
        data->opened->next = in->unit->files;
        in->unit->files = data->opened;
    }
    return SARD_OK;
}

static sard_status report_location(importer *in, span location, data_location *found,
                                   const file *opened) {
    const import_options *options = in->options;
    if (!options->on_file || found->is_reported)
        return SARD_OK;
    found->is_reported = true;
    const char *name = arena_text(&in->scratch, (const char *)location.data, location.size);
    return name ? options->on_file(options->user, name, found->path, opened, in->error)
                : fail_memory(in->error);
}

static sard_status read_decimal(importer *in, span key, span digits, size_t *number) {
    *number = 0;
    bool is_valid = digits.size > 0;
    for (size_t i = 0; i < digits.size; i++) {
        is_valid &= digits.data[i] >= '0' && digits.data[i] <= '9';
        *number = size_add(size_multiply(*number, 10), digits.data[i] & 15);
    }
    if (!is_valid || *number == SIZE_MAX)
        return fail(in->error, SARD_INVALID_MODEL,
                    "its external data has the %.*s '%.*s', which is not a number of bytes",
                    SPAN_TEXT(key), SPAN_TEXT(digits));
    return SARD_OK;
}

static sard_status count_external(importer *in, data_file *data, file_range range) {
    if (!data->is_counted)
        in->data_file_bytes = size_add(in->data_file_bytes, range.source->size);
    data->is_counted = true;
    in->external_bytes = size_add(in->external_bytes, range.size);
    size_t limit = size_add(MAX_SHARED_DATA_BYTES, size_multiply(in->data_file_bytes, 64));
    if (in->external_bytes > limit)
        return fail(
            in->error, SARD_UNSUPPORTED,
            "tensors that share external data would together be past Sard's limit of %zu MiB",
            limit >> 20);
    return SARD_OK;
}

sard_status locate_external(importer *in, span message, size_t size, file_range *range,
                            file **borrowed) {
    span location = {0};
    size_t offset = 0, length = 0;
    EACH_NUMBERED(field, message, TENSOR_EXTERNAL_ENTRY) {
        span key = find_bytes(in, field.bytes, ENTRY_KEY),
             given = find_bytes(in, field.bytes, ENTRY_TEXT);
        if (span_equals(key, "location"))
            location = given;
        else if (span_equals(key, "offset"))
            TRY(read_decimal(in, key, given, &offset));
        else if (span_equals(key, "length"))
            TRY(read_decimal(in, key, given, &length));
    }
    if (length != 0 && length != size)
        return fail(in->error, SARD_INVALID_MODEL,
                    "its external data has %zu bytes, but its type and shape need %zu", length,
                    size);
    data_location *found;
    TRY(find_location(in, location, &found));
    data_file *data = found->data;
    TRY(open_file(in, data, borrowed));
    *range = (file_range){
        .source = data->opened ? data->opened : *borrowed, .offset = offset, .size = size};
    if (size_add(offset, size) > range->source->size)
        return fail(in->error, SARD_INVALID_FILE,
                    "it needs %zu bytes at offset %zu of '%.*s', which has %zu: that external data "
                    "file is truncated, or is a Git LFS pointer, or belongs to another model",
                    size, offset, SPAN_TEXT(location), range->source->size);
    TRY(report_location(in, location, found, range->source));
    return count_external(in, data, *range);
}
