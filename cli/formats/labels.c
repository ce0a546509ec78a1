#include "formats/labels.h"

#include "formats/json_document.h"
#include "support/failure.h"
#include "support/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum {
    SYNSET_LENGTH = 9
};

static const char digits[] = "0123456789", separators[] = ",;\t";

void labels_free(label_list *labels) {
    for (size_t i = 0; i < labels->count; i++)
        free(labels->items[i].name);
    free(labels->items);
    *labels = (label_list){0};
}

static sard_status allocate(label_list *labels, size_t count, sard_error *error) {
    if (count == 0)
        return FAIL(error, SARD_INVALID_FILE, "the file holds no labels");
    labels->items = calloc(count, sizeof *labels->items);
    if (!labels->items)
        return OUT_OF_MEMORY(error);
    labels->count = count;
    return SARD_OK;
}

static bool starts_with_synset(const char *text) {
    return *text == 'n' && strspn(text + 1, digits) == SYNSET_LENGTH - 1;
}

/* Filling each of the classes once leaves none without a name. */
static sard_status set_label(label_list *labels, size_t index, const char *text,
                             sard_error *error) {
    if (index >= labels->count)
        return FAIL(error, SARD_INVALID_FILE,
                    "there is a class %zu, but %zu labels must be numbered 0 to %zu", index,
                    labels->count, labels->count - 1);
    label *item = &labels->items[index];
    if (item->name)
        return FAIL(error, SARD_INVALID_FILE, "class %zu has two labels", index);
    if (starts_with_synset(text)) {
        memcpy(item->synset, text, SYNSET_LENGTH);
        size_t gap = strspn(text + SYNSET_LENGTH, " \t,:;");
        if (gap > 0 && text[SYNSET_LENGTH + gap] != '\0')
            text += SYNSET_LENGTH + gap;
    }
    item->name = strdup(text);
    return item->name ? SARD_OK : OUT_OF_MEMORY(error);
}

/* JSON ------------------------------------------------------------------------------------- */

/* A label is a string, an integer, or Keras's pair of synset id and name. */
static sard_status set_json_label(label_list *labels, size_t index, const json_t *json,
                                  sard_error *error) {
    char number[24];
    const char *name = json_string_value(json);
    const char *synset = json_string_value(json_array_get(json, 0));
    if (json_is_integer(json)) {
        snprintf(number, sizeof number, "%" JSON_INTEGER_FORMAT, json_integer_value(json));
        name = number;
    } else if (synset && starts_with_synset(synset)) {
        name = json_string_value(json_array_get(json, 1));
    }
    if (!name)
        return FAIL(error, SARD_INVALID_FILE, "the label of class %zu is not a string", index);
    TRY(set_label(labels, index, name, error));
    if (synset)
        memcpy(labels->items[index].synset, synset, SYNSET_LENGTH);
    return SARD_OK;
}

static sard_status read_json_entry(label_list *labels, const char *key, const json_t *value,
                                   sard_error *error) {
    if (json_is_integer(value) && json_integer_value(value) >= 0)
        return set_label(labels, (size_t)json_integer_value(value), key, error);
    if (*key == '\0' || key[strspn(key, digits)] != '\0')
        return FAIL(error, SARD_INVALID_FILE,
                    "the key '%s' is not a class number, and there is no \"id2label\"", key);
    return set_json_label(labels, strtoul(key, NULL, 10), value, error);
}

static sard_status read_json(json_t *json, label_list *labels, sard_error *error) {
    static const char *const holders[] = {"id2label", "label_names", "labels", "label2id"};
    for (size_t i = 0; i < sizeof holders / sizeof *holders; i++) {
        json_t *held = json_object_get(json, holders[i]);
        if (json_is_object(held) || json_is_array(held)) {
            json = held;
            break;
        }
    }
    TRY(allocate(labels, json_array_size(json) + json_object_size(json), error));
    for (size_t i = 0; i < json_array_size(json); i++)
        TRY(set_json_label(labels, i, json_array_get(json, i), error));
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(json, key, value) {
        TRY(read_json_entry(labels, key, value, error));
    }
    return SARD_OK;
}

/* A first line such as "[background]" is a label. JSON after a comment or a Markdown fence is
 * invalid, but its lines must not become labels. */
static bool looks_like_json(const char *text) {
    text += strspn(text, " \t\r\n");
    if (strncmp(text, "//", 2) == 0 || strncmp(text, "```json", 7) == 0)
        return true;
    if (*text != '[' && *text != '{')
        return false;
    char next = text[1 + strspn(text + 1, " \t\r\n")];
    return strchr("\"[]{}", next) || (*text == '[' && isdigit((uint8_t)next));
}

/* Lines ------------------------------------------------------------------------------------ */

static size_t prefix_length(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0 ? strlen(prefix) : 0;
}

/* The length of what `text` starts with, if that is a zero-width space, the byte order mark of a
 * second file, DOS's end of file, or a colour code from `ls`. */
static size_t invisible_length(const char *text) {
    if (prefix_length(text, "\x1B[")) {
        size_t length = 2 + strspn(text + 2, "0123456789;");
        return text[length] == 'm' ? length + 1 : 0;
    }
    return prefix_length(text, "\u200B") + prefix_length(text, "\uFEFF") +
           prefix_length(text, "\x1A");
}

/* Removes what cannot be seen, makes no-break spaces plain, and trims. */
static char *clean(char *line) {
    char *end = line;
    for (const char *cursor = line; *cursor != '\0';) {
        if (invisible_length(cursor) > 0) {
            cursor += invisible_length(cursor);
        } else if (prefix_length(cursor, "\u00A0") > 0) {
            cursor += strlen("\u00A0");
            *end++ = ' ';
        } else {
            *end++ = *cursor++;
        }
    }
    while (end > line && isblank((uint8_t)end[-1]))
        end--;
    *end = '\0';
    return line + strspn(line, " \t");
}

/* Removes the quotes of a spreadsheet's cell, or of an entry in a Python dictionary. */
static char *unquote(char *text) {
    if (*text != '"' && *text != '\'')
        return text;
    char *last = strrchr(text, *text);
    if (last == text || last[1 + strspn(last + 1, ",} ")] != '\0')
        return text;
    *last = '\0';
    return text + 1;
}

/* The label after the number in "3 cat", "3: cat" or "3,cat"; NULL for another line. */
static char *after_number(char *line, size_t *number) {
    line += *line == '{';
    bool is_quoted = *line == '"';
    size_t length = strspn(line + is_quoted, digits);
    if (length == 0 || (is_quoted && line[1 + length] != '"'))
        return NULL;
    *number = strtoul(line + is_quoted, NULL, 10);
    line += length + 2 * is_quoted;
    size_t gap = strspn(line, " \t:,;");
    return gap > 0 && line[gap] != '\0' ? line + gap : NULL;
}

/* Among numbered lines, a spreadsheet's header or one of its empty rows. */
static bool is_filler(char **lines, size_t index) {
    char *line = lines[index];
    size_t number;
    return line[strspn(line, separators)] == '\0' ||
           (index == 0 && strpbrk(line, separators) && !after_number(line, &number));
}

/* Lines are numbered when all have a class number and one is class 0. Otherwise the numbers are
 * part of the labels, as in "30 km/h", and this gives 0. */
static size_t count_numbered(char **lines, size_t count) {
    size_t numbered = 0, least = SIZE_MAX, greatest = 0;
    for (size_t i = 0, number = 0; i < count; i++) {
        if (is_filler(lines, i))
            continue;
        if (!after_number(lines[i], &number))
            return 0;
        numbered++;
        least = number < least ? number : least;
        greatest = number > greatest ? number : greatest;
    }
    return least == 0 && greatest < numbered ? numbered : 0;
}

/* Removes the empty cells that follow a label. */
static char *drop_cells(char *name) {
    for (char *last = strchr(name, '\0') - 1; strchr(separators, *last); last--)
        *last = '\0';
    return name;
}

static sard_status set_lines(char **lines, size_t count, label_list *labels, sard_error *error) {
    size_t numbered = count_numbered(lines, count);
    TRY(allocate(labels, numbered ? numbered : count, error));
    for (size_t i = 0; i < count; i++) {
        if (numbered && is_filler(lines, i))
            continue;
        size_t index = i;
        char *name = numbered ? drop_cells(after_number(lines[i], &index)) : lines[i];
        TRY(set_label(labels, index, unquote(name), error));
    }
    return SARD_OK;
}

static sard_status read_lines(char *text, label_list *labels, sard_error *error) {
    char **lines = calloc(strlen(text) / 2 + 1, sizeof *lines);
    if (!lines)
        return OUT_OF_MEMORY(error);
    size_t count = 0;
    while (text) {
        char *line = clean(strsep(&text, "\r\n"));
        if (*line != '\0')
            lines[count++] = line;
    }
    sard_status status = set_lines(lines, count, labels, error);
    free(lines);
    return status;
}

sard_status labels_read(const uint8_t *data, size_t size, label_list *result, sard_error *error) {
    *result = (label_list){0};
    char *text = NULL;
    json_t *json = NULL;
    TRY(text_decode(data, size, &text, error));
    sard_status status = looks_like_json(text) ? document_parse(data, size, &json, error)
                                               : read_lines(text, result, error);
    if (json)
        status = read_json(json, result, error);
    json_decref(json);
    free(text);
    if (status != SARD_OK)
        labels_free(result);
    return status;
}

sard_status labels_number(size_t count, label_list *result, sard_error *error) {
    sard_status status = allocate(result, count, error);
    for (size_t i = 0; i < count && status == SARD_OK; i++) {
        char number[24];
        snprintf(number, sizeof number, "%zu", i);
        status = set_label(result, i, number, error);
    }
    if (status != SARD_OK)
        labels_free(result);
    return status;
}

/* Matching --------------------------------------------------------------------------------- */

static int fold(char character) {
    return character == '_' || character == '-' ? ' ' : tolower((uint8_t)character);
}

static bool is_alike(const char *name, size_t length, const char *text) {
    if (length == 0 || strlen(text) != length)
        return false;
    for (size_t i = 0; i < length; i++)
        if (fold(name[i]) != fold(text[i]))
            return false;
    return true;
}

bool label_matches(const label *item, const char *text) {
    if (is_alike(item->name, strlen(item->name), text) ||
        is_alike(item->synset, strlen(item->synset), text))
        return true;
    for (const char *synonym = item->name; *synonym != '\0'; synonym += strspn(synonym, ", ")) {
        size_t length = strcspn(synonym, ",");
        if (is_alike(synonym, length, text))
            return true;
        synonym += length;
    }
    return false;
}
