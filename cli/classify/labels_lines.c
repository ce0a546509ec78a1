/* Decides whether a text is a table of labels or a plain list, and where a table's rows start. */
#include "classify/labels_parts.h"

#include "frontend/failure.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_TITLE_ROWS = 8 /* above the header of a table that has no class numbers */
};

/* The column that has a whole number in the most rows, counting rows of two cells or more. */
typedef struct number_column {
    size_t index, row_count;
} number_column;

static bool has_number(const table_row *row, size_t column) {
    size_t number;
    return table_read_number(table_cell(row, column), &number);
}

static number_column find_numbers(const table *split) {
    size_t counts[LABELS_MAX_COLUMNS] = {0};
    for (const table_row *row = split->rows; row < split->rows + split->row_count; row++) {
        size_t filled = 0;
        for (size_t column = 0; column < row->count; column++)
            filled += *row->cells[column] != '\0';
        for (size_t column = 0; column < row->count && column < LABELS_MAX_COLUMNS; column++)
            counts[column] += filled > 1 && has_number(row, column);
    }
    number_column best = {0};
    for (size_t column = 0; column < LABELS_MAX_COLUMNS; column++)
        if (counts[column] > best.row_count)
            best = (number_column){.index = column, .row_count = counts[column]};
    return best;
}

static bool is_same_word(const char *first, const char *second) {
    for (; *first != '\0' && *first == *second; first++)
        second++;
    const char *ending = *first != '\0' ? first : second;
    return (*first == '\0' || *second == '\0') &&
           (*ending == '\0' || strcmp(ending, "s") == 0 || strcmp(ending, "es") == 0);
}

/* Whether only the numbers tell the rows apart, as with "1 star" and "2 stars", or "grade 0" and
 * "grade 1". */
static bool differ_only_in_number(const table *split, size_t column) {
    const char *word = NULL;
    for (const table_row *row = split->rows; row < split->rows + split->row_count; row++) {
        if (row->count < 2 || !has_number(row, column))
            continue;
        const char *other = row->cells[column == 0];
        if (word && !is_same_word(word, other))
            return false;
        word = other;
    }
    return true;
}

/* A number that only a space sets apart may belong to the label, as in "30 km/h" or "Boeing 737".
 * Such numbers are taken for class numbers only if they come close to counting the rows. */
static sard_status counts_the_rows(const table *split, size_t column, size_t class_count,
                                   bool *result, sard_error *error) {
    size_t row_count = split->row_count, distinct = 0, number = 0;
    bool *is_seen = calloc(row_count + 1, sizeof *is_seen);
    if (!is_seen)
        return OUT_OF_MEMORY(error);
    for (const table_row *row = split->rows; row < split->rows + row_count; row++)
        if (row->count > 1 && table_read_number(table_cell(row, column), &number) &&
            number <= row_count && !is_seen[number]) {
            is_seen[number] = true;
            distinct++;
        }
    *result = (distinct >= class_count || 4 * distinct > 3 * row_count ||
               (is_seen[0] && 2 * distinct > row_count)) &&
              !differ_only_in_number(split, column);
    free(is_seen);
    return SARD_OK;
}

static bool is_comment(const table_row *row) {
    return *row->cells[0] == '#';
}

/* The rows start at the first that has a number and a label. The header is the nearest row above
 * them that looks like one. Comments among the rows are removed from `split`. */
static label_table find_body(table *split, size_t column) {
    label_table body = {0};
    size_t start = 0;
    for (; start < split->row_count; start++) {
        const table_row *row = &split->rows[start];
        if (row->count > 1 && has_number(row, column))
            break;
        if (row->count > 1 &&
            (labels_is_header(row) || !body.header || !labels_is_header(body.header)))
            body.header = row;
    }
    body.rows = split->rows + start;
    for (size_t i = start; i < split->row_count; i++)
        if (has_number(&split->rows[i], column) || !is_comment(&split->rows[i]))
            split->rows[start + body.row_count++] = split->rows[i];
    return body;
}

/* Whether the rows differ in length in a way that no header explains. The commas of
 * "0, tench, Tinca tinca" then separate synonyms, and not columns. */
static bool is_ragged(const label_table *body) {
    size_t width = body->header ? body->header->count : 0;
    bool varies = false, is_wider = false;
    for (size_t i = 0; i < body->row_count; i++) {
        varies |= body->rows[i].count != body->rows[0].count;
        is_wider |= body->rows[i].count > width;
    }
    return varies && is_wider;
}

/* One way to read the text as a table. */
typedef struct reading {
    table_layout layout;
    table split;
    label_table body;
    size_t score; /* how many of the model's classes it accounts for; 0 if it is not a table */
} reading;

static sard_status try_numbered(size_t class_count, reading *result, sard_error *error) {
    table_layout layout = result->layout;
    number_column numbers = find_numbers(&result->split);
    bool is_table =
        numbers.row_count >= class_count || 2 * numbers.row_count > result->split.row_count;
    if (is_table && layout >= TABLE_SPACED_COMMAS)
        TRY(counts_the_rows(&result->split, numbers.index, class_count, &is_table, error));
    if (!is_table)
        return SARD_OK;
    result->body = find_body(&result->split, numbers.index);
    if (layout != TABLE_SPACED_COMMAS || !is_ragged(&result->body))
        result->score = numbers.row_count < class_count ? numbers.row_count : class_count;
    return SARD_OK;
}

/* Without numbers, only a header shows that a text is a table. A line such as "label" or
 * "label, tag" could also be a class, so it is a header only if the rows below it are complete. */
static void try_headed(size_t class_count, reading *result) {
    table_layout layout = result->layout;
    const table *split = &result->split;
    for (size_t i = 0; i < split->row_count && i <= MAX_TITLE_ROWS; i++) {
        const table_row *row = &split->rows[i];
        size_t below = split->row_count - i - 1;
        bool has_columns = row->count > 1;
        if (!labels_is_header(row) || has_columns == (layout == TABLE_LINES))
            continue;
        if (below == class_count || (layout < TABLE_SPACED_COMMAS && below > 0 &&
                                     row[1].count == row->count && result->score == 0)) {
            result->body = (label_table){.header = row, .rows = row + 1, .row_count = below};
            result->score = below < class_count ? below : class_count;
        }
    }
}

/* Whether every row of `spaced` has as many cells as the widest row of `tight`, which is the same
 * text split only at commas with no space after them. The spaces are then stray ones. */
static bool has_stray_spaces(const label_table *tight, const label_table *spaced) {
    size_t width = tight->header ? tight->header->count : 0;
    for (size_t i = 0; i < tight->row_count; i++)
        width = tight->rows[i].count > width ? tight->rows[i].count : width;
    for (size_t i = 0; i < spaced->row_count; i++)
        if (spaced->rows[i].count != width)
            return false;
    return true;
}

static bool is_better(const reading *next, const reading *best) {
    if (next->score != best->score || next->score == 0)
        return next->score > best->score;
    return best->layout == TABLE_COMMAS && next->layout == TABLE_SPACED_COMMAS &&
           has_stray_spaces(&best->body, &next->body);
}

/* Splits the text in every layout, and keeps the first reading with the highest score. */
static sard_status find_table(const char *text, bool is_numbered, size_t class_count, reading *best,
                              sard_error *error) {
    sard_status status = SARD_OK;
    for (int i = 0; i <= TABLE_LINES && status == SARD_OK; i++) {
        table_layout layout = (table_layout)i;
        reading next = {.layout = layout};
        status = table_split(text, layout, &next.split, error);
        if (status == SARD_OK && is_numbered)
            status = try_numbered(class_count, &next, error);
        else if (status == SARD_OK && layout != TABLE_NUMBER_FIRST && layout != TABLE_NUMBER_LAST)
            try_headed(class_count, &next);
        bool replaces = is_better(&next, best);
        table_free(replaces ? &best->split : &next.split);
        if (replaces)
            *best = next;
    }
    return status;
}

/* "#" and ";" can be labels, so comments and empty rows go only if that makes the count right. */
static void drop_extra_lines(table *lines, size_t class_count) {
    size_t kept = 0;
    for (size_t i = 0; i < lines->row_count; i++)
        kept += !is_comment(&lines->rows[i]) && !table_is_filler(lines->rows[i].cells[0]);
    if (kept != class_count)
        return;
    kept = 0;
    for (size_t i = 0; i < lines->row_count; i++)
        if (!is_comment(&lines->rows[i]) && !table_is_filler(lines->rows[i].cells[0]))
            lines->rows[kept++] = lines->rows[i];
    lines->row_count = kept;
}

static sard_status read_list(table *lines, label_list *labels, sard_error *error) {
    drop_extra_lines(lines, labels->count);
    label_entry *entries = calloc(lines->row_count + 1, sizeof *entries);
    if (!entries)
        return OUT_OF_MEMORY(error);
    for (size_t i = 0; i < lines->row_count; i++)
        entries[i] = (label_entry){
            .number = i, .name = lines->rows[i].cells[0], .line = lines->rows[i].line};
    sard_status status = labels_assign(entries, lines->row_count, labels, error);
    free(entries);
    return status;
}

static sard_status read_best(const char *text, reading *best, label_list *labels,
                             sard_error *error) {
    TRY(find_table(text, true, labels->count, best, error));
    if (best->score == 0)
        TRY(find_table(text, false, labels->count, best, error));
    if (best->score > 0)
        return labels_read_columns(&best->body, labels, error);
    TRY(table_split(text, TABLE_LINES, &best->split, error));
    return read_list(&best->split, labels, error);
}

sard_status labels_read_lines(const char *text, label_list *labels, sard_error *error) {
    reading best = {0};
    sard_status status = read_best(text, &best, labels, error);
    table_free(&best.split);
    return status;
}
