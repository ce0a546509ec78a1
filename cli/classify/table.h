/* Splitting text into rows of cells. */
#ifndef CLI_CLASSIFY_TABLE_H
#define CLI_CLASSIFY_TABLE_H

#include "sard.h"

#include <stdbool.h>

typedef enum table_layout {
    /* In these layouts a cell may be quoted, as in CSV. */
    TABLE_TABS,
    TABLE_SEMICOLONS,
    TABLE_BARS,
    TABLE_COMMAS,        /* a comma with a space after it is text, as in "0,tench, Tinca tinca" */
    TABLE_SPACED_COMMAS, /* every comma ends a cell */
    /* In these, a line with a number at that end has two cells, and any other line has one. */
    TABLE_NUMBER_FIRST, /* "3 red fox", "3: 'red fox'," */
    TABLE_NUMBER_LAST,  /* "red fox 3", "'red fox': 3," */
    /* Each line is one cell. */
    TABLE_LINES
} table_layout;

typedef struct table_row {
    size_t line; /* counted from 1 */
    char **cells;
    size_t count; /* without the empty cells at the end */
} table_row;

typedef struct table {
    table_row *rows;
    size_t row_count;
    char *text; /* the cells point into this */
    char **cells;
} table;

/* Cells come trimmed and unquoted, without characters that an editor does not show. Blank lines
 * are left out. So are lines of punctuation alone, except with TABLE_LINES. The caller frees the
 * result, even after a failure. */
sard_status table_split(const char *text, table_layout layout, table *result, sard_error *error);
void table_free(table *rows);

/* Returns "" for a column past the end of the row. */
const char *table_cell(const table_row *row, size_t column);

/* Whether the text, up to the end of its line, could be an empty row or a rule, such as ";;". */
bool table_is_filler(const char *text);

/* Reads a cell that is a whole number, such as "7", "007" or "7.0". */
bool table_read_number(const char *cell, size_t *number);

#endif
