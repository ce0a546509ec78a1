#include "engine/permanent.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>

#define COPY_BYTES ((size_t)4 << 20)

static const char *take_string(span *rest) {
    const unsigned char *start = rest->data,
                        *end = rest->size ? memchr(start, 0, rest->size) : NULL;
    if (!end)
        return NULL;
    *rest = (span){end + 1, rest->size - (size_t)(end + 1 - start)};
    return (const char *)start;
}

bool pair_next(span *rest, text_pair *pair) {
    return (pair->key = take_string(rest)) && (pair->text = take_string(rest));
}

static sard_status read_attachments(container *engine, table *attached, sard_error *error) {
    file_range *files = arena_array(&engine->memory, engine->section_count, sizeof *files);
    if (!files)
        return fail_memory(error);
    size_t count = 0;
    span bytes;
    for (const section *part = NULL; (part = container_next(engine, SECTION_DATA, part));) {
        TRY(container_verify(engine, part, error));
        files[count++] = container_range(engine, part);
    }
    TRY(container_read(engine, container_next(engine, SECTION_LOCATIONS, NULL), &bytes, error));
    for (text_pair pair; pair_next(&bytes, &pair);) {
        unsigned long long number = strtoull(pair.text, NULL, 10);
        if (number >= count)
            return fail_damaged(engine, error, "it lacks some of the model's external data");
        if (!table_put(attached, pair.key, strlen(pair.key), &files[number]))
            return fail_memory(error);
    }
    return SARD_OK;
}

sard_status permanent_read(container *engine, const attached_model **result, sard_error *error) {
    const section *onnx = container_next(engine, SECTION_MODEL, NULL);
    if (!onnx)
        return fail_damaged(engine, error, "it holds no model");
    TRY(container_verify(engine, onnx, error));
    attached_model *model = arena_allocate(&engine->memory, sizeof *model);
    if (!model)
        return fail_memory(error);
    *model =
        (attached_model){.onnx = container_range(engine, onnx), .data.memory = &engine->memory};
    *result = model;
    return read_attachments(engine, &model->data, error);
}

typedef struct copier {
    container_writer *writer;
    const char *path;
    arena memory;
    table numbers; /* by where a data file is: its place among the DATA sections, as text */
    text locations;
    void *piece;
    const file *model;
} copier;

static sard_status copy_contents(const copier *copy, const file *from, const char *kind,
                                 sard_error *error) {
    TRY(file_protect(from, copy->path, error));
    TRY(container_begin(copy->writer, kind, error));
    for (size_t offset = 0; offset < from->size; offset += COPY_BYTES) {
        size_t size = from->size - offset < COPY_BYTES ? from->size - offset : COPY_BYTES;
        TRY(file_read((file_range){from, offset, size}, copy->piece, error));
        TRY(temp_file_append(copy->writer->out, copy->piece, size, error));
    }
    container_end(copy->writer);
    return SARD_OK;
}

/* Import calls this for each file that it opens. The model's own file has no `location`, and is
 * copied only once the import has succeeded. */
static sard_status copy_data(void *user, const char *location, const char *path, const file *data,
                             sard_error *error) {
    (void)path;
    copier *copy = user;
    if (!location) {
        copy->model = data;
        return SARD_OK;
    }
    const char *place = data->path ? arena_format(&copy->memory, "%zu %s", data->start, data->path)
                                   : arena_format(&copy->memory, "%p", (void *)data->bytes);
    if (!place)
        return fail_memory(error);
    char *number = table_find(&copy->numbers, place, strlen(place));
    if (!number) {
        number = arena_format(&copy->memory, "%zu", copy->numbers.count);
        if (!number || !table_put(&copy->numbers, place, strlen(place), number))
            return fail_memory(error);
        TRY(copy_contents(copy, data, SECTION_DATA, error));
    }
    text_append(&copy->locations, location, strlen(location) + 1);
    text_append(&copy->locations, number, strlen(number) + 1);
    return copy->locations.failed ? fail_memory(error) : SARD_OK;
}

static sard_status copy_model(copier *copy, const sard_source *model, import_options importing,
                              sard_error *error) {
    if (!(copy->piece = memory_allocate_lasting(NULL, COPY_BYTES)))
        return fail_memory(error);
    importing.on_file = copy_data;
    importing.user = copy;
    module *unit;
    TRY(onnx_import(model, &importing, NULL, &unit, NULL, error));
    sard_status status = SARD_OK;
    if (copy->locations.length > 0)
        status = container_add(copy->writer, SECTION_LOCATIONS, copy->locations.data,
                               copy->locations.length, error);
    if (status == SARD_OK)
        status = copy_contents(copy, copy->model, SECTION_MODEL, error);
    module_destroy(unit);
    return status;
}

sard_status permanent_write(container_writer *writer, const sard_source *model,
                            import_options importing, const char *path, sard_error *error) {
    copier copy = {.writer = writer, .path = path, .numbers.memory = &copy.memory};
    sard_status status = copy_model(&copy, model, importing, error);
    memory_free(copy.piece);
    memory_free(copy.locations.data);
    arena_destroy(&copy.memory);
    return status;
}
