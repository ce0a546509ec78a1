#include "classify/results.h"

#include "base/os/path.h"
#include "frontend/console.h"
#include "frontend/json_document.h"

#include <stdlib.h>
#include <string.h>

/* The name of the folder that a file is in, stored in `buffer`. Links keep their own names. */
static const char *folder_name(const char *path, char buffer[PATH_BYTES]) {
    int length = (int)(path_name(path) - path);
    length -= length > 0 && is_path_separator(path[length - 1]);
    char folder[PATH_BYTES];
    bool has_folder = path_name(path) > path;
    snprintf(folder, sizeof folder, "%.*s", has_folder ? length : 1, has_folder ? path : ".");
    const char *name = path_name(folder);
    bool is_unnamed = name[strspn(name, ".")] == '\0';
    if (!is_unnamed || !path_resolve(folder, buffer))
        memcpy(buffer, folder, strlen(folder) + 1);
    return path_name(buffer);
}

void result_judge(picture_result *result) {
    char buffer[PATH_BYTES];
    const char *folder = folder_name(result->path, buffer);
    const label_list *labels = result->labels;
    const label *predicted = &labels->items[result->top[0].index];
    /* An exact name outranks a loose match, so that the labels "a" and "A" stay apart. If several
     * labels match equally, as ImageNet's two cranes do, predicting any of them is right. */
    for (int pass = 0; pass < 2 && !result->expected; pass++)
        for (size_t i = 0; i < labels->count; i++) {
            const label *item = &labels->items[i];
            bool matches = pass == 0 ? !strcmp(item->name, folder) : label_matches(item, folder);
            if (matches && (!result->expected || item == predicted))
                result->expected = item;
        }
    result->is_correct = result->expected == predicted;
}

void tally_add(tally *totals, const picture_result *result) {
    totals->failed += result->problem != NULL;
    totals->classified += result->problem == NULL;
    totals->labelled += result->expected != NULL;
    totals->correct += result->is_correct;
}

summary_text tally_format(const tally *totals) {
    char failures[40] = "";
    char accuracy[96] = "";
    if (totals->failed > 0)
        snprintf(failures, sizeof failures, "; %zu failed", totals->failed);
    if (totals->labelled > 0)
        snprintf(accuracy, sizeof accuracy, " Accuracy: %.1f%% (%zu of %zu%s).",
                 100 * (double)totals->correct / (double)totals->labelled, totals->correct,
                 totals->labelled,
                 totals->labelled < totals->classified ? " in folders named after labels" : "");
    summary_text result;
    snprintf(result.text, sizeof result.text, "Classified %zu picture%s%s.%s", totals->classified,
             totals->classified == 1 ? "" : "s", failures, accuracy);
    return result;
}

void result_print(const picture_result *result) {
    if (result->expected && !result->is_correct)
        console_line(stdout, "%s  (wrong: expected %s)", result->path, result->expected->name);
    else
        console_line(stdout, "%s%s", result->path, result->expected ? "  (right)" : "");
    for (size_t i = 0; i < result->top_count; i++)
        console_line(stdout, "  %5.1f%%  %s", 100 * result->top[i].probability,
                     result->labels->items[result->top[i].index].name);
}

json_t *result_to_json(const picture_result *result) {
    if (result->problem)
        return json_pack("{so so}", "path", document_text(result->path), "error",
                         document_text(result->problem));
    json_t *top = json_array();
    for (size_t i = 0; i < result->top_count; i++) {
        const prediction *guess = &result->top[i];
        json_t *entry =
            json_pack("{sI ss sf}", "index", (json_int_t)guess->index, "label",
                      result->labels->items[guess->index].name, "probability", guess->probability);
        if (json_array_append_new(top, entry) != 0) {
            json_decref(top);
            return NULL;
        }
    }
    return json_pack("{so so ss* so*}", "path", document_text(result->path), "top", top, "expected",
                     result->expected ? result->expected->name : NULL, "correct",
                     result->expected ? json_boolean(result->is_correct) : NULL);
}
