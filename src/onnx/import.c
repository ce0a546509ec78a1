#include "onnx/importer.h"

#include "base/log.h"
#include "onnx/outline.h"
#include "ops/plugin/plugin.h"

sard_status read_opsets(importer *in, span message, uint32_t number, table *by_domain,
                        opset_import **list, size_t *count) {
    *by_domain = (table){.memory = &in->scratch};
    *count = 0;
    *list = arena_array(&in->unit->memory, count_fields(in, message, number), sizeof **list);
    if (!*list)
        return fail_memory(in->error);
    EACH_NUMBERED(field, message, number) {
        span domain = plain_domain(find_bytes(in, field.bytes, OPSET_DOMAIN));
        int64_t version = find_integer(in, field.bytes, OPSET_VERSION);
        if (version < (domain.size == 0) || version > INT32_MAX)
            return fail(in->error, SARD_INVALID_MODEL,
                        "the opset version %" PRId64 " of the domain '%.*s' is not valid", version,
                        SPAN_TEXT(domain));
        /* Converters repeat domains. As in ONNX Runtime, the last one counts. */
        opset_import *entry = table_find(by_domain, domain.data, domain.size);
        if (!entry) {
            entry = &(*list)[(*count)++];
            TRY(keep_text(in, domain, &entry->domain));
            if (!table_put(by_domain, entry->domain, domain.size, entry))
                return fail_memory(in->error);
        }
        entry->version = version;
    }
    return SARD_OK;
}

static sard_status keep_field(importer *in, span message, uint32_t number, sard_string *result) {
    span bytes = find_bytes(in, message, number);
    result->length = bytes.size;
    return keep_text(in, bytes, &result->data);
}

static sard_status read_metadata(importer *in, span model, span main_graph) {
    module *unit = in->unit;
    unit->metadata =
        arena_array(&unit->memory, count_fields(in, model, MODEL_METADATA), sizeof *unit->metadata);
    if (!unit->metadata)
        return fail_memory(in->error);
    EACH_NUMBERED(field, model, MODEL_METADATA) {
        metadata_entry *pair = &unit->metadata[unit->metadata_count++];
        TRY(keep_field(in, field.bytes, ENTRY_KEY, &pair->key));
        TRY(keep_field(in, field.bytes, ENTRY_TEXT, &pair->text));
    }
    unit->model_version = find_integer(in, model, MODEL_VERSION);
    TRY(keep_field(in, model, MODEL_PRODUCER_NAME, &unit->producer_name));
    TRY(keep_field(in, model, MODEL_PRODUCER_VERSION, &unit->producer_version));
    TRY(keep_field(in, model, MODEL_DOMAIN, &unit->domain));
    TRY(keep_field(in, main_graph, GRAPH_NAME, &unit->graph_name));
    TRY(keep_field(in, main_graph, GRAPH_DESCRIPTION, &unit->graph_description));
    return keep_field(in, model, MODEL_DESCRIPTION, &unit->description);
}

static sard_status read_model(importer *in, span model) {
    module *unit = in->unit;
    span main_graph = find_bytes(in, model, MODEL_GRAPH);
    if (!main_graph.data || in->is_malformed)
        return refuse_file(in, model);
    unit->ir_version = find_integer(in, model, MODEL_IR_VERSION);
    TRY(read_opsets(in, model, MODEL_OPSET, &in->opsets, &unit->opsets, &unit->opset_count));
    if (unit->opset_count == 0 && unit->ir_version >= 3)
        return fail(in->error, SARD_INVALID_MODEL,
                    "the model imports no opset; the file may be truncated");
    const opset_import *standard = table_find(&in->opsets, "", 0);
    if (standard && standard->version > OPSET_NEWEST)
        log_message(SARD_LOG_WARNING,
                    "the model has opset %" PRId64
                    ", but Sard knows the operators only as of opset %d",
                    standard->version, OPSET_NEWEST);
    TRY(read_metadata(in, model, main_graph));
    TRY(read_functions(in, model));
    TRY(read_main_graph(in, main_graph));
    return check_replaced(in);
}

static sard_status read_contents(importer *in, const unsigned char *bytes) {
    span contents = {in->model_bytes = bytes, in->model_file->size};
    sard_status status = read_model(in, contents);
    return in->is_malformed ? refuse_file(in, contents) : status;
}

static sard_status read_file(importer *in) {
    unsigned char *outline = memory_allocate_lasting(NULL, in->model_file->size);
    if (!outline)
        return fail_memory(in->error);
    sard_status status = outline_read(in->model_file, outline, in->error);
    if (status == SARD_OK)
        status = read_contents(in, outline);
    memory_free(outline);
    return status;
}

static sard_status read_source(importer *in) {
    const import_options *options = in->options;
    const char *path = options->attached ? NULL : in->source->path;
    TRY(options->attached ? file_open_part(options->attached->onnx, &in->model_file, in->error)
                          : file_open_source(in->source, &in->model_file, in->error));
    const file *own = in->unit->files = in->model_file;
    in->unit->source_size = own->size;
    if (options->on_file)
        TRY(options->on_file(options->user, NULL, path, own, in->error));
    TRY(own->path ? read_file(in) : read_contents(in, own->bytes));
    /* If the model file was replaced meanwhile, the external data may belong to the new model. */
    if (path && in->data_locations.count > 0 && !file_is_unchanged(path, &own->stamp))
        return fail_changed(path, in->error);
    return SARD_OK;
}

sard_status onnx_import(const sard_source *source, const import_options *options,
                        allocator *account, module **result, value ***defaults, sard_error *error) {
    *result = NULL;
    importer in = {.unit = module_create(account),
                   .source = source,
                   .options = options ? options : &(const import_options){0},
                   .scratch.account = account,
                   .error = error};
    if (!in.unit)
        return fail_memory(error);
    in.functions = in.data_locations = in.data_paths = in.replaced = (table){.memory = &in.scratch};
    sard_status status = plugins_load(in.unit, in.options->plugins, error);
    if (status == SARD_OK)
        status = read_source(&in);
    arena_destroy(&in.scratch);
    if (status != SARD_OK) {
        module_destroy(in.unit);
        return status;
    }
    *result = in.unit;
    if (defaults)
        *defaults = in.defaults;
    return SARD_OK;
}
