#include "classify/table.h"

#include "frontend/failure.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static const char digits[] = "0123456789";

static size_t prefix_length(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0 ? strlen(prefix) : 0;
}

/* If `text` starts with something that an editor does not show, returns its length. That is a
 * zero-width space, a joined file's byte order mark, DOS's end of file, or a terminal's colour. */
static size_t invisible_length(const char *text) {
    if (prefix_length(text, "\x1B[")) {
        size_t length = 2 + strspn(text + 2, "0123456789;");
        return text[length] == 'm' ? length + 1 : 0;
    }
    return prefix_length(text, "\u200B") + prefix_length(text, "\uFEFF") +
           prefix_length(text, "\x1A");
}

/* Removes what cannot be seen, makes no-break spaces plain, and ends each line with '\n'. */
static void clean(char *text) {
    char *end = text;
    while (*text != '\0') {
        if (invisible_length(text) > 0) {
            text += invisible_length(text);
        } else if (prefix_length(text, "\u00A0") > 0) {
            text += strlen("\u00A0");
            *end++ = ' ';
        } else if (*text == '\r') {
            text += text[1] == '\n' ? 2 : 1;
            *end++ = '\n';
        } else {
            *end++ = *text++;
        }
    }
    *end = '\0';
}

static char *trim_end(char *text, const char *unwanted) {
    for (size_t length = strlen(text); length > 0 && strchr(unwanted, text[length - 1]); length--)
        text[length - 1] = '\0';
    return text;
}

static char *trim(char *text) {
    return trim_end(text + strspn(text, " \t"), " \t");
}

/* Decodes the inside of a quoted cell in place: "" is one quote, and a line break is a space. */
static char *unescape(char *text) {
    char *end = text;
    for (const char *cursor = text; *cursor != '\0';
         cursor += prefix_length(cursor, "\"\"") ? 2 : 1)
        *end++ = (char)(*cursor == '\n' ? ' ' : *cursor);
    *end = '\0';
    return text;
}

/* Trims a text, and removes the quotes of a spreadsheet's cell or of a Python string. */
static char *unquote(char *text) {
    text = trim(text);
    if (*text != '"' && *text != '\'')
        return text;
    char *last = strrchr(text, *text);
    if (last <= text + 1 || last[1 + strspn(last + 1, ",;} ")] != '\0')
        return text;
    *last = '\0';
    return *text == '"' ? unescape(text + 1) : text + 1;
}

bool table_is_filler(const char *text) {
    text += strspn(text, " \t,;|\"{}:=+-`");
    return *text == '\n' || *text == '\0';
}

bool table_read_number(const char *cell, size_t *number) {
    const char *end = cell + strspn(cell, digits);
    if (end == cell || (*end != '\0' && (*end != '.' || end[1 + strspn(end + 1, "0")] != '\0')))
        return false;
    *number = strtoull(cell, NULL, 10);
    return true;
}

/* Returns the quote that closes the cell at `text`, or NULL if that is not a quoted cell. */
static char *find_closing_quote(char *text, char separator) {
    if (*text != '"')
        return NULL;
    char *quote = strchr(text + 1, '"');
    while (quote && quote[1] == '"')
        quote = strchr(quote + 2, '"');
    if (!quote)
        return NULL;
    char next = quote[1 + strspn(quote + 1, " ")];
    return next == separator || next == '\n' || next == '\0' ? quote : NULL;
}

/* Splits the row at `text`, and adds to *line the line breaks inside its quoted cells. Returns the
 * start of the next row, or NULL after the last. */
static char *split_cells(char *text, table_layout layout, table_row *row, size_t *line) {
    static const char separators[] = {[TABLE_TABS] = '\t',
                                      [TABLE_SEMICOLONS] = ';',
                                      [TABLE_BARS] = '|',
                                      [TABLE_COMMAS] = ',',
                                      [TABLE_SPACED_COMMAS] = ','};
    const char stops[] = {separators[layout], '\n', '\0'};
    for (;;) {
        text += strspn(text, " ");
        char *quote = find_closing_quote(text, separators[layout]);
        char *end = quote ? quote + strcspn(quote, stops) : text + strcspn(text, stops);
        while (!quote && layout == TABLE_COMMAS && prefix_length(end, ", "))
            end += 1 + strcspn(end + 1, stops);
        for (const char *cursor = text; cursor < end; cursor++)
            *line += *cursor == '\n';
        char stop = *end;
        *(quote ? quote : end) = '\0';
        row->cells[row->count++] = quote ? trim(unescape(text + 1)) : unquote(text);
        text = end + 1;
        if (stop != separators[layout])
            return stop == '\n' ? text : NULL;
    }
}

static void set_pair(table_row *row, char *first, char *second) {
    row->cells[0] = first;
    row->cells[1] = second;
    row->count = 2;
}

static bool split_after_number(char *line, table_row *row) {
    line += strspn(line, "{ ");
    bool is_quoted = *line == '"' || *line == '\'';
    char *number = line + is_quoted, *end = number + strspn(number, digits);
    if (end == number || (is_quoted && *end != *line))
        return false;
    char *gap = end + is_quoted;
    /* A stop, bracket or dash needs its space, so that "0.5" and "3-5" stay whole. */
    char *name = gap + prefix_length(gap, ". ") + prefix_length(gap, ") ");
    name += prefix_length(name, " - ") + prefix_length(name, " = ");
    name += strspn(name, " \t");
    name += *name != '\0' && strchr(":,;=", *name) && name[1] != '\0';
    if (name == gap || *name == '\0')
        return false;
    *end = '\0';
    set_pair(row, number, unquote(name));
    return true;
}

static bool split_before_number(char *line, table_row *row) {
    char *end = strchr(line, '\0');
    while (end > line && strchr(",} ", end[-1]))
        end--;
    char *number = end;
    while (number > line && isdigit((uint8_t)number[-1]))
        number--;
    char *gap = number;
    while (gap > line && isblank((uint8_t)gap[-1]))
        gap--;
    if (gap > line + 1 && (strchr(":,;=", gap[-1]) || prefix_length(gap - 2, " - ")))
        gap--;
    if (number == end || gap == number || gap == line)
        return false;
    *end = *gap = '\0';
    set_pair(row, unquote(line + (*line == '{' && line[1] != '\0')), number);
    return true;
}

static void split_line(char *line, table_layout layout, table_row *row) {
    line = trim(line);
    if ((layout == TABLE_NUMBER_FIRST && split_after_number(line, row)) ||
        (layout == TABLE_NUMBER_LAST && split_before_number(line, row)))
        return;
    row->cells[row->count++] = unquote(line);
}

static sard_status allocate(const char *text, table *result, sard_error *error) {
    *result = (table){.text = strdup(text)};
    if (!result->text)
        return OUT_OF_MEMORY(error);
    clean(result->text);
    size_t lines = 1, separators = 0;
    for (const char *cursor = result->text; *cursor != '\0'; cursor++) {
        lines += *cursor == '\n';
        separators += strchr("\t;|,", *cursor) != NULL;
    }
    result->rows = calloc(lines, sizeof *result->rows);
    result->cells = calloc(2 * lines + separators, sizeof *result->cells);
    return result->rows && result->cells ? SARD_OK : OUT_OF_MEMORY(error);
}

sard_status table_split(const char *text, table_layout layout, table *result, sard_error *error) {
    TRY(allocate(text, result, error));
    char **free_cells = result->cells;
    char *rest = result->text;
    for (size_t line = 1; rest; line++) {
        table_row row = {.line = line, .cells = free_cells};
        if (layout != TABLE_LINES && table_is_filler(rest))
            strsep(&rest, "\n");
        else if (layout < TABLE_NUMBER_FIRST)
            rest = split_cells(rest, layout, &row, &line);
        else
            split_line(strsep(&rest, "\n"), layout, &row);
        while (row.count > 0 && *row.cells[row.count - 1] == '\0')
            row.count--;
        free_cells += row.count;
        if (row.count > 0)
            result->rows[result->row_count++] = row;
    }
    return SARD_OK;
}

void table_free(table *rows) {
    free(rows->rows);
    free(rows->cells);
    free(rows->text);
    *rows = (table){0};
}

const char *table_cell(const table_row *row, size_t column) {
    return column < row->count ? row->cells[column] : "";
}
