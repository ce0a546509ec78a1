/* The parts of labels_parse. Each reader gets a list with an unnamed item for each of the model's
 * classes, and either names them all or fails. */
#ifndef CLI_CLASSIFY_LABELS_PARTS_H
#define CLI_CLASSIFY_LABELS_PARTS_H

#include "classify/labels.h"
#include "classify/table.h"

/* A label as the file gives it. */
typedef struct label_entry {
    size_t number;      /* the file's class number, which may count from 0 or from 1 */
    const char *name;   /* may start with a synset id */
    const char *synset; /* optional */
    size_t line;        /* 0 in JSON */
} label_entry;

/* Names the classes. Fails unless there is exactly one entry for each. */
sard_status labels_assign(const label_entry *entries, size_t count, label_list *labels,
                          sard_error *error);

bool label_is_synset(const char *text);

bool labels_are_json(const char *text);
sard_status labels_read_json(const char *text, label_list *labels, sard_error *error);

/* Reads a table, or else one label from each line. */
sard_status labels_read_lines(const char *text, label_list *labels, sard_error *error);

/* The part of a table that matters, once titles and comments are set aside. */
typedef struct label_table {
    const table_row *header; /* NULL when there is none */
    const table_row *rows;
    size_t row_count;
} label_table;

/* Works out which columns hold the class numbers and the labels, and reads those. */
sard_status labels_read_columns(const label_table *body, label_list *labels, sard_error *error);

/* Whether a cell of the row is a usual heading for labels, such as "name". */
bool labels_is_header(const table_row *row);

enum {
    LABELS_MAX_COLUMNS = 64 /* later columns are ignored */
};

#endif
