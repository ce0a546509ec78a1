/* Decides which column of a table holds the class numbers, and which the labels. */
#include "base/os/path.h"
#include "classify/labels_parts.h"

#include "frontend/failure.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* What a heading says about its column. From HEADING_CLASS on, a later value is stronger evidence
 * that the column holds the labels. */
typedef enum heading {
    HEADING_UNKNOWN,
    HEADING_BLANK, /* above the row index that pandas and R add */
    HEADING_QUANTITY,
    HEADING_NUMBER,
    HEADING_CLASS, /* may stand above either numbers or labels */
    HEADING_SOME_NAME,
    HEADING_NAME
} heading;

typedef enum content {
    CONTENT_NOTHING,
    CONTENT_NUMBERS,
    CONTENT_SYNSETS,
    CONTENT_TEXT
} content;

typedef struct column {
    size_t index;
    heading heading;
    content content;
    size_t whole_count; /* cells that are whole numbers */
    size_t least;       /* of those numbers */
    bool is_numbering;  /* it counts the rows from 0 or from 1, in any order */
} column;

typedef struct column_list {
    column items[LABELS_MAX_COLUMNS];
    size_t count;
} column_list;

static heading read_heading(const char *cell) {
    /* The first match counts. Case and all but letters are ignored. */
    static const struct {
        heading heading;
        const char *patterns[12];
    } known[] = {
        {HEADING_NAME, {"name", "names", "displayname", "classname", "labelname", "categoryname"}},
        {HEADING_UNKNOWN, {"filename", "foldername"}},
        {HEADING_SOME_NAME, {"*name", "*names"}},
        {HEADING_CLASS, {"label", "labels", "class", "classes", "category", "classlabel"}},
        {HEADING_NUMBER, {"*id", "*index", "*idx", "classnumber", "number", "no", "nr"}},
        {HEADING_QUANTITY,
         {"*count", "freq*", "*images", "*samples", "*instances", "support", "total", "weight"}},
        {HEADING_BLANK, {"unnamed"}},
    };
    char word[40] = "";
    for (size_t i = 0, length = 0; cell[i] != '\0' && length + 1 < sizeof word; i++)
        if (isalpha((uint8_t)cell[i]))
            word[length++] = (char)tolower((uint8_t)cell[i]);
    for (size_t i = 0; i < COUNT_OF(known); i++)
        for (const char *const *pattern = known[i].patterns; *pattern; pattern++)
            if (name_matches(*pattern, word))
                return known[i].heading;
    return *cell == '\0' ? HEADING_BLANK : HEADING_UNKNOWN;
}

bool labels_is_header(const table_row *row) {
    for (size_t i = 0; i < row->count; i++)
        if (read_heading(row->cells[i]) >= HEADING_CLASS)
            return true;
    return false;
}

static content read_content(const char *cell) {
    if (*cell == '\0')
        return CONTENT_NOTHING;
    if (strpbrk(cell, "0123456789") && cell[strspn(cell, "0123456789.,+-eE% ")] == '\0')
        return CONTENT_NUMBERS;
    return label_is_synset(cell) ? CONTENT_SYNSETS : CONTENT_TEXT;
}

/* `is_seen` is scratch space for one more flag than there are rows. */
static column survey(const label_table *body, size_t index, bool *is_seen) {
    column result = {.index = index, .least = SIZE_MAX};
    if (body->header)
        result.heading = read_heading(table_cell(body->header, index));
    size_t count = body->row_count, distinct = 0, number = 0;
    memset(is_seen, 0, count + 1);
    for (size_t i = 0; i < count; i++) {
        const char *cell = table_cell(&body->rows[i], index);
        content kind = read_content(cell);
        result.content = kind > result.content ? kind : result.content;
        if (!table_read_number(cell, &number))
            continue;
        result.whole_count++;
        result.least = number < result.least ? number : result.least;
        if (number <= count && !is_seen[number]) {
            is_seen[number] = true;
            distinct++;
        }
    }
    result.is_numbering = distinct == count && !(is_seen[0] && is_seen[count]);
    return result;
}

static sard_status survey_all(const label_table *body, column_list *columns, sard_error *error) {
    bool has_headings = body->header && labels_is_header(body->header);
    size_t width = has_headings ? body->header->count : 0;
    for (const table_row *row = body->rows; row < body->rows + body->row_count; row++) {
        if (has_headings && row->count > body->header->count)
            return fail(error, SARD_INVALID_FILE,
                        "line %zu: '%.60s' has no heading on line %zu; add one, or put the whole "
                        "label in double quotes",
                        row->line, row->cells[row->count - 1], body->header->line);
        width = row->count > width ? row->count : width;
    }
    bool *is_seen = calloc(body->row_count + 1, sizeof *is_seen);
    if (!is_seen)
        return OUT_OF_MEMORY(error);
    for (size_t i = 0; i < width && i < LABELS_MAX_COLUMNS; i++) {
        column next = survey(body, i, is_seen);
        if (next.content != CONTENT_NOTHING || next.heading >= HEADING_CLASS)
            columns->items[columns->count++] = next;
    }
    free(is_seen);
    return SARD_OK;
}

/* The class that a numbering gives to a row. */
static size_t class_of(const table_row *row, const column *numbers) {
    size_t number = 0;
    table_read_number(table_cell(row, numbers->index), &number);
    return number - numbers->least;
}

/* How likely a column is to hold the class numbers; 0 if it cannot. A column that the header calls
 * an id wins even if its numbers are faulty, so that the fault is reported. */
static int number_score(const column *item, size_t row_count) {
    if (2 * item->whole_count <= row_count || item->heading == HEADING_QUANTITY ||
        item->heading >= HEADING_SOME_NAME)
        return 0;
    return 1 + 4 * (item->heading == HEADING_NUMBER) + 2 * item->is_numbering +
           (item->heading != HEADING_BLANK);
}

/* In a table of two numberings, such as "0,7", one of them is the labels. It is the second if the
 * first counts up from 0. */
static bool has_digit_labels(const label_table *body, const column_list *columns) {
    const column *first = &columns->items[0];
    if (columns->count != 2 || !first->is_numbering || first->least != 0 ||
        number_score(first, body->row_count) == 0 || columns->items[1].heading == HEADING_NUMBER)
        return false;
    for (size_t i = 0; i < body->row_count; i++)
        if (class_of(&body->rows[i], first) != i)
            return false;
    return true;
}

static sard_status ambiguous(const table_row *row, const column *first, const column *second,
                             const char *role, const char *wanted_heading, sard_error *error) {
    return fail(error, SARD_INVALID_FILE,
                "line %zu: the %s could be '%.60s' or '%.60s'; give the table a header that calls "
                "the right column '%s', or remove the other column",
                row->line, role, table_cell(row, first->index), table_cell(row, second->index),
                wanted_heading);
}

/* Sets *result to NULL if no column holds class numbers. */
static sard_status choose_numbers(const label_table *body, const column_list *columns,
                                  const column **result, sard_error *error) {
    const column *best = NULL, *end = columns->items + columns->count;
    int best_score = 0;
    for (const column *item = columns->items; item < end && columns->count > 1; item++)
        if (number_score(item, body->row_count) > best_score) {
            best = item;
            best_score = number_score(item, body->row_count);
        }
    bool is_settled = has_digit_labels(body, columns);
    *result = is_settled ? columns->items : best;
    if (is_settled || !best || !best->is_numbering)
        return SARD_OK;
    for (const column *rival = best + 1; rival < end; rival++) {
        if (number_score(rival, body->row_count) != best_score)
            continue;
        /* With only two columns, the one that is not chosen becomes the labels. */
        bool changes_labels = columns->count == 2 && rival->least != best->least;
        for (const table_row *row = body->rows; row < body->rows + body->row_count; row++)
            if (changes_labels || class_of(row, rival) != class_of(row, best))
                return ambiguous(row, best, rival, "class number", "id", error);
    }
    return SARD_OK;
}

/* How likely a column is to hold the labels. The heading counts for more than the content. */
static int name_score(const column *item) {
    bool holds_codes = item->is_numbering || item->content == CONTENT_SYNSETS;
    if (item->heading > HEADING_CLASS || (item->heading == HEADING_CLASS && !holds_codes))
        return 8 * (int)item->heading + (int)item->content;
    bool is_other = item->heading != HEADING_UNKNOWN && item->heading != HEADING_CLASS;
    return 2 * (int)item->content - is_other;
}

static sard_status choose_names(const label_table *body, const column_list *columns,
                                const column *numbers, const column **result, sard_error *error) {
    const column *best = NULL, *end = columns->items + columns->count;
    for (const column *item = columns->items; item < end; item++)
        if (item != numbers && (!best || name_score(item) > name_score(best)))
            best = item;
    if (!best)
        return fail(error, SARD_INVALID_FILE, "the file holds no labels");
    *result = best;
    for (const column *rival = best + 1; rival < end; rival++) {
        if (rival == numbers || name_score(rival) != name_score(best))
            continue;
        for (const table_row *row = body->rows; row < body->rows + body->row_count; row++) {
            const char *other = table_cell(row, rival->index);
            if (*other != '\0' && strcmp(other, table_cell(row, best->index)) != 0)
                return ambiguous(row, best, rival, "label", "name", error);
        }
    }
    return SARD_OK;
}

static sard_status read_entries(const label_table *body, const column_list *columns,
                                label_entry *entries, sard_error *error) {
    const column *numbers = NULL, *names = NULL;
    TRY(choose_numbers(body, columns, &numbers, error));
    TRY(choose_names(body, columns, numbers, &names, error));
    for (size_t i = 0; i < body->row_count; i++) {
        const table_row *row = &body->rows[i];
        label_entry *entry = &entries[i];
        *entry =
            (label_entry){.number = i, .name = table_cell(row, names->index), .line = row->line};
        const char *number = numbers ? table_cell(row, numbers->index) : "";
        if (numbers && !table_read_number(number, &entry->number))
            return fail(error, SARD_INVALID_FILE,
                        "line %zu: '%.60s' is not a class number; number the row like the others, "
                        "or remove it",
                        row->line, *number != '\0' ? number : row->cells[0]);
        if (*entry->name == '\0')
            return fail(error, SARD_INVALID_FILE,
                        "line %zu: class %zu has no label in column %zu; give it one", row->line,
                        entry->number, names->index + 1);
        for (size_t cell = 0; cell < row->count && !entry->synset; cell++)
            if (label_is_synset(row->cells[cell]))
                entry->synset = row->cells[cell];
    }
    return SARD_OK;
}

sard_status labels_read_columns(const label_table *body, label_list *labels, sard_error *error) {
    column_list columns = {0};
    TRY(survey_all(body, &columns, error));
    label_entry *entries = calloc(body->row_count + 1, sizeof *entries);
    if (!entries)
        return OUT_OF_MEMORY(error);
    sard_status status = read_entries(body, &columns, entries, error);
    if (status == SARD_OK)
        status = labels_assign(entries, body->row_count, labels, error);
    free(entries);
    return status;
}
