/* ModelProto. The weights go straight from their constants to the file, one at a time. */
#include "onnx/export.h"

#include "base/checked.h"
#include "base/os/path.h"
#include "onnx/exporter.h"

#include <stdio.h>
#include <string.h>

/* Smaller tensors stay in the model, where shape inference can read them. */
#define LEAST_EXTERNAL_BYTES 1024
#define EXTERNAL_ALIGNMENT 4096

static void write_entry(text *out, uint32_t number, const char *key, const char *contents) {
    size_t start = wire_open(out, number);
    wire_put_text(out, ENTRY_KEY, key);
    wire_put_text(out, ENTRY_TEXT, contents);
    wire_close(out, start);
}

static void write_external_number(text *out, const char *key, size_t number) {
    char digits[24];
    snprintf(digits, sizeof digits, "%zu", number);
    write_entry(out, TENSOR_EXTERNAL_ENTRY, key, digits);
}

static void write_metadata(text *out, const module *unit) {
    wire_put_string(out, MODEL_PRODUCER_NAME, unit->producer_name);
    wire_put_string(out, MODEL_PRODUCER_VERSION, unit->producer_version);
    wire_put_string(out, MODEL_DOMAIN, unit->domain);
    wire_put_integer(out, MODEL_VERSION, unit->model_version);
    wire_put_string(out, MODEL_DESCRIPTION, unit->description);
    for (size_t i = 0; i < unit->metadata_count; i++) {
        size_t start = wire_open(out, MODEL_METADATA);
        wire_put_string(out, ENTRY_KEY, unit->metadata[i].key);
        wire_put_string(out, ENTRY_TEXT, unit->metadata[i].text);
        wire_close(out, start);
    }
}

static bool is_bulky(const tensor *facts) {
    return facts->type != SARD_STRING && tensor_bytes(facts) >= LEAST_EXTERNAL_BYTES;
}

/* Where a bulky tensor's contents go, if not into the model. */
typedef struct external_place {
    const char *location;
    size_t offset;
} external_place;

/* Appends a whole initializer, without the contents if they are bulky. `place` may be NULL. */
static sard_status write_initializer(exporter *ex, const initializer *entry,
                                     const external_place *place, text *out) {
    const tensor *facts = &entry->constant->facts;
    text fields = {0};
    write_tensor_header(&fields, facts);
    wire_put_text(&fields, TENSOR_NAME, entry->name);
    size_t to_follow = 0;
    sard_status status = SARD_OK;
    if (!is_bulky(facts)) {
        if ((status = value_load(ex->unit, entry->constant, ex->error)) == SARD_OK)
            write_tensor_contents(&fields, facts);
    } else if (place) {
        write_entry(&fields, TENSOR_EXTERNAL_ENTRY, "location", place->location);
        write_external_number(&fields, "offset", place->offset);
        write_external_number(&fields, "length", tensor_bytes(facts));
        wire_put_integer(&fields, TENSOR_IS_EXTERNAL, 1);
    } else {
        wire_put_length(&fields, TENSOR_RAW, to_follow = tensor_bytes(facts));
    }
    wire_put_length(out, GRAPH_INITIALIZER, fields.length + to_follow);
    if (!(out->failed |= fields.failed))
        text_append(out, fields.data, fields.length);
    memory_free(fields.data);
    return status == SARD_OK && out->failed ? fail_memory(ex->error) : status;
}

static sard_status write_contents(exporter *ex, value *constant, temp_file *out) {
    TRY(value_load(ex->unit, constant, ex->error));
    sard_status status =
        temp_file_append(out, constant->facts.data, tensor_bytes(&constant->facts), ex->error);
    value_unload(constant);
    return status;
}

/* Empties the text into the file. */
static sard_status flush(exporter *ex, text *pending, temp_file *out) {
    if (pending->failed)
        return fail_memory(ex->error);
    size_t size = pending->length;
    pending->length = 0;
    return temp_file_append(out, pending->data, size, ex->error);
}

/* Measures the size that the graph would have with all its weights inside it. */
static sard_status measure_graph(exporter *ex, text *pending, size_t *size) {
    *size = ex->out.length;
    for (const initializer *entry = ex->initializers; entry; entry = entry->next) {
        const tensor *facts = &entry->constant->facts;
        TRY(write_initializer(ex, entry, NULL, pending));
        *size += pending->length + (is_bulky(facts) ? tensor_bytes(facts) : 0);
        pending->length = 0;
    }
    return SARD_OK;
}

static sard_status write_header(exporter *ex, temp_file *out) {
    TRY(write_versions(ex, &ex->header));
    write_metadata(&ex->header, ex->unit);
    return ex->header.failed ? fail_memory(ex->error)
                             : temp_file_append(out, ex->header.data, ex->header.length, ex->error);
}

static sard_status write_inline(exporter *ex, temp_file *out, text *pending, size_t graph_size) {
    wire_put_length(pending, MODEL_GRAPH, graph_size);
    TRY(flush(ex, pending, out));
    TRY(flush(ex, &ex->out, out));
    for (const initializer *entry = ex->initializers; entry; entry = entry->next) {
        TRY(write_initializer(ex, entry, NULL, pending));
        if (!is_bulky(&entry->constant->facts))
            continue;
        TRY(flush(ex, pending, out));
        TRY(write_contents(ex, entry->constant, out));
    }
    return flush(ex, pending, out);
}

/* Writes the graph with its weights at `location`, and leaves `ex->out` as it was. */
static sard_status write_graph_naming(exporter *ex, const char *location, temp_file *out,
                                      text *pending) {
    size_t without_initializers = ex->out.length;
    external_place place = {.location = location};
    for (const initializer *entry = ex->initializers; entry; entry = entry->next) {
        const tensor *facts = &entry->constant->facts;
        TRY(write_initializer(ex, entry, &place, &ex->out));
        if (is_bulky(facts))
            place.offset += (size_t)round_up((int64_t)tensor_bytes(facts), EXTERNAL_ALIGNMENT);
    }
    wire_put_length(pending, MODEL_GRAPH, ex->out.length);
    TRY(flush(ex, pending, out));
    TRY(flush(ex, &ex->out, out));
    ex->out.length = without_initializers;
    return SARD_OK;
}

static sard_status write_external(exporter *ex, const char *path, onnx_temp_files *temp_files,
                                  text *pending) {
    text data_path = {0};
    text_format(&data_path, "%s.data", path);
    TRY(text_finish(&data_path, &temp_files->data_path, ex->error));
    temp_files->data_location = path_name(temp_files->data_path);
    temp_file_pair *files = &temp_files->files;
    TRY(temp_file_pair_start(files, temp_files->data_path, ex->error));
    for (const initializer *entry = ex->initializers; entry; entry = entry->next) {
        if (!is_bulky(&entry->constant->facts))
            continue;
        TRY(temp_file_align(files->data, EXTERNAL_ALIGNMENT, ex->error));
        TRY(write_contents(ex, entry->constant, files->data));
    }
    TRY(write_graph_naming(ex, temp_files->data_location, files->head, pending));
    TRY(temp_file_append(files->interim, ex->header.data, ex->header.length, ex->error));
    return write_graph_naming(ex, files->interim_name, files->interim, pending);
}

static sard_status write_model(exporter *ex, value *const *defaults, const char *path,
                               size_t largest_file, onnx_temp_files *temp_files, text *pending) {
    TRY(temp_file_create(path, &temp_files->files.head, ex->error));
    temp_file *out = temp_files->files.head;
    TRY(write_header(ex, out));
    TRY(write_main_graph(ex, defaults));
    size_t graph_size;
    TRY(measure_graph(ex, pending, &graph_size));
    const size_t most_for_a_length = 16;
    return temp_file_size(out) + most_for_a_length + graph_size <= largest_file
               ? write_inline(ex, out, pending, graph_size)
               : write_external(ex, path, temp_files, pending);
}

sard_status onnx_export(module *unit, value *const *defaults, const char *path, size_t largest_file,
                        onnx_temp_files *result, sard_error *error) {
    *result = (onnx_temp_files){0};
    exporter ex = {.unit = unit,
                   .scratch.account = unit->memory.account,
                   .error = error,
                   .last_initializer = &ex.initializers};
    ex.value_names = ex.node_names = ex.constants = (table){.memory = &ex.scratch};
    text pending = {0};
    sard_status status = write_model(&ex, defaults, path, largest_file, result, &pending);
    memory_free(pending.data);
    memory_free(ex.header.data);
    memory_free(ex.out.data);
    arena_destroy(&ex.scratch);
    return status;
}

sard_status onnx_temp_files_publish(const onnx_temp_files *temp_files, sard_error *error) {
    return temp_files->files.data ? temp_file_pair_publish(&temp_files->files, error)
                                  : temp_file_publish(temp_files->files.head, error);
}

void onnx_temp_files_destroy(onnx_temp_files *temp_files) {
    temp_file_destroy(temp_files->files.head);
    temp_file_destroy(temp_files->files.data);
    temp_file_destroy(temp_files->files.interim);
    memory_free(temp_files->data_path);
    *temp_files = (onnx_temp_files){0};
}
