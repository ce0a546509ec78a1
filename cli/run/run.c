/* `sard run` runs a model once, and prints or saves its outputs. */
#include "base/os/path.h"
#include "base/os/process.h"
#include "formats/arrays.h"
#include "formats/npy.h"
#include "frontend/console.h"
#include "frontend/files.h"
#include "frontend/json_document.h"
#include "frontend/json_tensor.h"
#include "model/inputs.h"

#include <stdlib.h>
#include <string.h>

typedef struct saved_output {
    char *path;
    output_file file;
} saved_output;

static sard_status print_outputs(const session *loaded, sard_error *error) {
    TRY(session_check_json(loaded, error));
    putchar('{');
    for (size_t i = 0; i < loaded->output_count; i++) {
        const char *name = sard_model_output(loaded->model, i)->name;
        fputs(i > 0 ? ",\n  " : "\n  ", stdout);
        json_write_string(stdout, name, strlen(name));
        fputs(": ", stdout);
        TRY(json_write_value(stdout, loaded->outputs[i], error));
    }
    puts("\n}");
    return SARD_OK;
}

/* Writes an output's whole file, but does not replace an earlier one yet. */
static sard_status write_output(const session *loaded, size_t index, const char *folder,
                                const char *stem, saved_output *saved, sard_error *error) {
    const sard_tensor *value = loaded->outputs[index];
    bool is_tensor = sard_tensor_kind(value) == SARD_KIND_TENSOR;
    char *path = NULL;
    if (asprintf(&path, "%s%s%s.%s", folder, path_separator_after(folder), stem,
                 is_tensor ? "npy" : "json") < 0)
        return OUT_OF_MEMORY(error);
    saved->path = path;
    TRY(output_file_open(path, &saved->file, error));
    if (is_tensor) {
        TRY(npy_write(saved->file.stream, value, error));
    } else {
        TRY(json_check_output(sard_model_output(loaded->model, index)->name, value, "", error));
        TRY(json_write_value(saved->file.stream, value, error));
        fputc('\n', saved->file.stream);
    }
    return output_file_finish(&saved->file, error);
}

static sard_status list_as_json(const session *loaded, const saved_output *saved,
                                sard_error *error) {
    json_t *list = json_array();
    for (size_t i = 0; i < loaded->output_count; i++) {
        const char *name = sard_model_output(loaded->model, i)->name;
        json_t *entry =
            json_pack("{so so}", "name", document_text(name), "path", document_text(saved[i].path));
        if (json_array_append_new(list, entry) != 0) {
            json_decref(list);
            return OUT_OF_MEMORY(error);
        }
    }
    return document_print(json_pack("{so}", "outputs", list), error);
}

static void list_as_text(const session *loaded, const saved_output *saved) {
    for (size_t i = 0; i < loaded->output_count; i++) {
        const sard_port *port = sard_model_output(loaded->model, i);
        const sard_tensor *value = loaded->outputs[i];
        if (sard_tensor_kind(value) == SARD_KIND_TENSOR)
            console_line(stdout, "%s: %s %s -> %s", port->name,
                         sard_type_name(sard_tensor_type(value)), dimensions_of(value).text,
                         saved[i].path);
        else
            console_line(stdout, "%s: %s -> %s", port->name, port->type_text, saved[i].path);
    }
}

/* Every file is written before any is replaced, so that a failed write cannot leave the outputs of
 * two runs in the folder. */
static sard_status save_outputs(const session *loaded, const char *folder, sard_error *error) {
    TRY(folder_create(folder, error));
    process_raise_file_limit(); /* each file stays open until it is published */
    size_t count = loaded->output_count;
    file_stem *stems = calloc(count + 1, sizeof *stems);
    saved_output *saved = calloc(count + 1, sizeof *saved);
    sard_status status = stems && saved ? SARD_OK : OUT_OF_MEMORY(error);
    if (status == SARD_OK)
        arrays_choose_stems(&(array_targets){.model = loaded->model, .are_outputs = true}, stems);
    for (size_t i = 0; i < count && status == SARD_OK; i++)
        status = write_output(loaded, i, folder, stems[i].text, &saved[i], error);
    for (size_t i = 0; saved && i < count; i++)
        status = output_file_close(&saved[i].file, status, error);
    if (status == SARD_OK && arguments_value(loaded->given, "--json"))
        status = list_as_json(loaded, saved, error);
    else if (status == SARD_OK)
        list_as_text(loaded, saved);
    for (size_t i = 0; saved && i < count; i++)
        free(saved[i].path);
    free(saved);
    free(stems);
    return status;
}

static sard_status run_once(session *loaded, sard_error *error) {
    TRY(inputs_read(loaded, error));
    TRY(inputs_require(loaded, error));
    TRY(session_run(loaded, error));
    const char *folder = arguments_value(loaded->given, "--output");
    return folder ? save_outputs(loaded, folder, error) : print_outputs(loaded, error);
}

static sard_status run(const arguments *given, sard_error *error) {
    session loaded;
    sard_status status = session_open(given, &loaded, error);
    if (status == SARD_OK)
        status = run_once(&loaded, error);
    session_close(&loaded);
    return status;
}

static const flag flags[] = {
    {"--input", "[NAME=]FILE",
     "A .npy, .npz, .pb or .json file, a folder, or - for a pipe; repeatable"},
    {"--output", "DIR", "Write each output to DIR/NAME.npy", .alias = "-o"},
    {"--json", NULL, "With --output, list the files as JSON"},
    {0},
};

const command command_run = {
    .name = "run",
    .summary = "Run a model once on inputs from files",
    .usage = "MODEL --input [NAME=]FILE... [--output DIR]",
    .details = "Without --output, it prints the outputs as JSON.\n"
               "NAME= is optional when the model has one input.\n"
               "A .npz file or a folder may leave out masks, positions and empty caches.\n",
    .example = "sard run model.onnx --input x=x.npy --output results",
    .flags = flags,
    .operands = {"MODEL"},
    .model_flags = model_flags,
    .run = run,
};
