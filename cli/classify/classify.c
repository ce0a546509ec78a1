/* `sard classify` runs a classifier on pictures, batch by batch, and reports the classes. */
#include "classify/pictures.h"
#include "classify/preprocess.h"
#include "classify/sheet.h"
#include "frontend/console.h"
#include "frontend/files.h"
#include "frontend/json_document.h"
#include "frontend/text.h"

#include <stdlib.h>

enum {
    DEFAULT_TOP_COUNT = 5
};

/* A picture of the current batch. One that could not be read keeps its place in the batch, so that
 * results are reported in order. */
typedef struct batch_entry {
    bool has_failed;
    sard_error problem;
    image thumbnail;
} batch_entry;

typedef struct classifier {
    const arguments *given;
    picture_list pictures;
    char *labels_text; /* NULL without --labels */
    label_list labels;
    session loaded;
    preprocessor settings;
    batch_entry *entries;
    float *samples;
    prediction *ranking; /* one for each label */
    bool is_activated;   /* the model ends in Softmax or Sigmoid */
    tally totals;
    output_file sheet;
    json_t *results; /* NULL without --json */
} classifier;

static sard_status read_labels(classifier *state, sard_error *error) {
    const char *path = arguments_value(state->given, "--labels");
    if (!path)
        return SARD_OK;
    const char *encoding = arguments_value(state->given, "--encoding");
    file_contents file;
    sard_status status = file_read_all(path, &file, error);
    if (status == SARD_OK) {
        status = text_convert(encoding ? encoding : "UTF-8", file.data, file.size,
                              &state->labels_text, error);
        if (status == SARD_INVALID_FILE)
            error_advise(error, "name the file's encoding with --encoding, such as "
                                "--encoding windows-1252 or --encoding utf-16");
    }
    if (status != SARD_OK)
        error_prefix(error, "%s", path);
    free(file.data);
    return status;
}

static sard_status find_pictures(classifier *state, sard_error *error) {
    size_t position = 0;
    arguments_next(state->given, NULL, &position); /* the model */
    for (const char *path; (path = arguments_next(state->given, NULL, &position));) {
        size_t before = state->pictures.count;
        TRY(pictures_add(&state->pictures, path, error));
        if (state->pictures.count == before)
            console_line(stderr, "warning: %s has no pictures", path);
    }
    if (state->pictures.count == 0)
        return fail(error, SARD_INVALID_ARGUMENT, "found no " IMAGE_FORMATS " pictures");
    return SARD_OK;
}

static sard_status open_sheet(classifier *state, sard_error *error) {
    const char *path = arguments_value(state->given, "--sheet");
    if (!path)
        return SARD_OK;
    TRY(output_file_open(path, &state->sheet, error));
    sheet_begin(state->sheet.stream, model_path(state->given));
    return SARD_OK;
}

static sard_status start(classifier *state, sard_error *error) {
    TRY(session_open(state->given, &state->loaded, error));
    TRY(preprocessor_create(&state->loaded, &state->settings, error));
    TRY(read_labels(state, error));
    TRY(find_pictures(state, error));
    size_t batch_size = state->settings.batch_size;
    bool wants_json = arguments_value(state->given, "--json") != NULL;
    state->entries = calloc(batch_size, sizeof *state->entries);
    state->samples = calloc(batch_size * preprocessor_sample_size(&state->settings), sizeof(float));
    state->results = wants_json ? json_array() : NULL;
    if (!state->entries || !state->samples || (wants_json && !state->results))
        return OUT_OF_MEMORY(error);
    return open_sheet(state, error);
}

static sard_status load_sample(const classifier *state, const char *path, batch_entry *entry,
                               float *sample) {
    image picture;
    TRY(picture_load(path, &picture, &entry->problem));
    sard_status status = SARD_OK;
    if (state->sheet.stream)
        status = sheet_thumbnail(&picture, &entry->thumbnail, &entry->problem);
    if (status == SARD_OK)
        status = preprocess(&state->settings, &picture, sample, &entry->problem);
    image_free(&picture);
    return status;
}

static sard_status name_classes(classifier *state, size_t class_count, sard_error *error) {
    if (!state->labels_text)
        return labels_number(class_count, &state->labels, error);
    sard_status status = labels_parse(state->labels_text, class_count, &state->labels, error);
    if (status != SARD_OK)
        error_prefix(error, "%s", arguments_value(state->given, "--labels"));
    return status;
}

/* The number of classes is known only once the model has run, so the labels are parsed then. */
static sard_status match_classes(classifier *state, score_output output, sard_error *error) {
    size_t class_count = output.class_count;
    if (state->labels.count == 0) {
        TRY(name_classes(state, class_count, error));
        state->is_activated = scores_are_activated(&state->loaded, output.index);
    }
    if (state->labels.count != class_count)
        return fail(error, SARD_INVALID_MODEL,
                    "the model scored %zu classes in an earlier batch, but %zu in this one",
                    state->labels.count, class_count);
    if (!state->ranking)
        state->ranking = calloc(class_count, sizeof *state->ranking);
    return state->ranking ? SARD_OK : OUT_OF_MEMORY(error);
}

static sard_status infer(classifier *state, size_t sample_count, sard_tensor **scores,
                         sard_error *error) {
    const preprocessor *settings = &state->settings;
    score_output output = {0};
    TRY(preprocessor_feed(settings, state->samples, sample_count, &state->loaded, error));
    size_t row_count = settings->is_batch_fixed ? settings->batch_size : sample_count;
    sard_status status = session_run(&state->loaded, error);
    if (status == SARD_OK)
        status = scores_collect(&state->loaded, row_count, scores, &output, error);
    /* Some exports declare a batch that varies, yet work only on the one they were traced with. */
    if (status != SARD_OK && !settings->is_batch_fixed && row_count > 1)
        error_prefix(error, "on a batch of %zu, which --shape can change", row_count);
    TRY(status);
    return match_classes(state, output, error);
}

/* `scores` is NULL for a picture that was not read. */
static sard_status report(classifier *state, const char *path, batch_entry *entry,
                          const double *scores, sard_error *error) {
    size_t class_count = state->labels.count;
    picture_result result = {.path = path, .labels = &state->labels, .top = state->ranking};
    if (!scores || scores_rank(scores, class_count, state->is_activated, state->ranking,
                               &entry->problem) != SARD_OK) {
        result.problem = entry->problem.message;
        console_line(stderr, "sard classify: %s: %s", path, result.problem);
    } else {
        size_t wanted = arguments_count(state->given, "--top", DEFAULT_TOP_COUNT);
        result.top_count = wanted < class_count ? wanted : class_count;
        result_judge(&result);
        if (!state->results)
            result_print(&result);
    }
    tally_add(&state->totals, &result);
    if (state->results && json_array_append_new(state->results, result_to_json(&result)) != 0)
        return OUT_OF_MEMORY(error);
    return state->sheet.stream ? sheet_add(state->sheet.stream, &result, &entry->thumbnail, error)
                               : SARD_OK;
}

static sard_status classify_batch(classifier *state, char *const *paths, size_t count,
                                  sard_error *error) {
    size_t sample_size = preprocessor_sample_size(&state->settings);
    size_t sample_count = 0;
    for (size_t i = 0; i < count; i++) {
        batch_entry *entry = &state->entries[i];
        float *sample = state->samples + sample_count * sample_size;
        entry->has_failed = load_sample(state, paths[i], entry, sample) != SARD_OK;
        sample_count += !entry->has_failed;
    }
    sard_tensor *scores = NULL;
    sard_status status = sample_count > 0 ? infer(state, sample_count, &scores, error) : SARD_OK;
    const double *row = scores ? sard_tensor_data(scores) : NULL;
    for (size_t i = 0; i < count && status == SARD_OK; i++) {
        batch_entry *entry = &state->entries[i];
        status = report(state, paths[i], entry, entry->has_failed ? NULL : row, error);
        if (!entry->has_failed)
            row += state->labels.count;
    }
    for (size_t i = 0; i < count; i++)
        image_free(&state->entries[i].thumbnail);
    sard_tensor_release(scores);
    return status;
}

static sard_status print_totals(const classifier *state, sard_error *error) {
    const tally *totals = &state->totals;
    if (!state->results) {
        console_line(stdout, "%s", tally_format(totals).text);
        return SARD_OK;
    }
    json_t *accuracy = totals->labelled > 0
                           ? json_real((double)totals->correct / (double)totals->labelled)
                           : json_null();
    // clang-format off
    json_t *document = json_pack(
        "{ss sO sI sI sI sI so}",
        "preset", state->settings.preset,
        "pictures", state->results,
        "classified", (json_int_t)totals->classified,
        "failed", (json_int_t)totals->failed,
        "labelled", (json_int_t)totals->labelled,
        "correct", (json_int_t)totals->correct,
        "accuracy", accuracy);
    // clang-format on
    return document_print(document, error);
}

static sard_status classify_all(classifier *state, sard_error *error) {
    TRY(start(state, error));
    size_t total = state->pictures.count;
    size_t batch_size = state->settings.pictures_per_run;
    for (size_t done = 0; done < total; done += batch_size) {
        console_progress("Classifying", (double)done / (double)total);
        size_t count = total - done < batch_size ? total - done : batch_size;
        TRY(classify_batch(state, state->pictures.paths + done, count, error));
    }
    TRY(print_totals(state, error));
    /* A run that classified nothing leaves an earlier sheet as it was. */
    if (state->sheet.stream && state->totals.classified > 0) {
        sheet_end(state->sheet.stream, &state->totals);
        TRY(output_file_close(&state->sheet, SARD_OK, error));
    }
    if (state->totals.failed > 0)
        return fail(error, SARD_INVALID_FILE, "%zu of %zu file%s could not be classified",
                    state->totals.failed, total, total == 1 ? "" : "s");
    return SARD_OK;
}

static sard_status run(const arguments *given, sard_error *error) {
    classifier state = {.given = given};
    sard_status status = output_file_close(&state.sheet, classify_all(&state, error), error);
    json_decref(state.results);
    free(state.ranking);
    free(state.samples);
    free(state.entries);
    session_close(&state.loaded);
    labels_free(&state.labels);
    free(state.labels_text);
    pictures_free(&state.pictures);
    return status;
}

/* The extension is required so that `--sheet *.jpg` cannot overwrite the first picture. */
static const char *check_sheet(const char *value) {
    return path_has_extension(value, ".html") || path_has_extension(value, ".htm")
               ? NULL
               : "a file name that ends in .html";
}

static const flag flags[] = {
    {"--labels", "FILE", "The names of the classes: one per line, a table, or JSON"},
    {"--encoding", "NAME", "The encoding of that file (default UTF-8)", check_encoding},
    {"--preset", "NAME", "imagenet (default for colour) or unit (for grey)", check_preset},
    {"--mean", "R,G,B", "Subtract these from the 0..1 values instead", check_mean},
    {"--std", "R,G,B", "Then divide by these instead", check_deviation},
    {"--top", "N", "Show the N likeliest classes (default 5)", check_positive_count},
    {"--sheet", "OUT.html", "Write a page of the pictures and their classes", check_sheet},
    {"--independent-rows", NULL, "Batch pictures even without proof that they do not mix"},
    {"--json", NULL, "Print the report as JSON"},
    {0},
};

const command command_classify = {
    .name = "classify",
    .summary = "Classify pictures, or folders of them",
    .usage = "MODEL PATH... [--labels FILE] [--top N] [--sheet OUT.html]",
    .details = "The size, layout and type of the input come from the model. Where folders are\n"
               "named after labels, it reports the accuracy.\n\n"
               "Presets:\n"
               "  imagenet  Resize, crop the centre, and normalise as torchvision does\n"
               "  unit      Stretch to the model's size, and scale to 0..1\n",
    .example = "sard classify resnet50.onnx photos/ --labels labels.txt --sheet photos.html",
    .flags = flags,
    .operands = {"MODEL", "PATH"},
    .repeats_last_operand = true,
    .model_flags = model_flags,
    .run = run,
};
