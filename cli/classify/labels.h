/* The names of a classifier's classes. docs/cli.md lists the forms that a file may take. */
#ifndef CLI_CLASSIFY_LABELS_H
#define CLI_CLASSIFY_LABELS_H

#include "sard.h"

#include <stdbool.h>

typedef struct label {
    char *name;
    char synset[10]; /* a WordNet id such as n01440764, or empty */
} label;

typedef struct label_list {
    label *items;
    size_t count;
} label_list;

/* Reads one label for each of a model's classes from UTF-8 text. The number of classes, which is
 * at least 1, also helps to tell a header from a label. After a failure the list is empty. */
sard_status labels_parse(const char *text, size_t class_count, label_list *result,
                         sard_error *error);

/* Names the classes "0", "1" and so on. */
sard_status labels_number(size_t count, label_list *result, sard_error *error);

void labels_free(label_list *labels);

/* Whether `text` is the label's name, one of its comma-separated synonyms or its synset id.
 * Case is ignored, and spaces, hyphens and underscores are alike. */
bool label_matches(const label *item, const char *text);

#endif
