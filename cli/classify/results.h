/* What `sard classify` learns about each picture, and the ways that it is shown. */
#ifndef CLI_CLASSIFY_RESULTS_H
#define CLI_CLASSIFY_RESULTS_H

#include "classify/labels.h"
#include "classify/scores.h"
#include "image/image.h"

typedef struct picture_result {
    const char *path;
    const char *problem; /* NULL when the picture was classified; otherwise the rest is unset */
    const label_list *labels;
    const prediction *top;
    size_t top_count;
    const label *expected; /* named by the picture's folder, or NULL */
    bool is_correct;
} picture_result;

typedef struct tally {
    size_t classified, failed, labelled, correct;
} tally;

/* Sets `expected` and `is_correct`. */
void result_judge(picture_result *result);

void tally_add(tally *totals, const picture_result *result);

typedef struct summary_text {
    char text[192];
} summary_text;

/* Formats the totals, as in "Classified 20 pictures. Accuracy: 95.0% (19 of 20)." */
summary_text tally_format(const tally *totals);

void result_print(const picture_result *result);

/* Returns NULL when memory runs out. */
json_t *result_to_json(const picture_result *result);

#endif
