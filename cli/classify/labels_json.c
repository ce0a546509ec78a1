/* Reads labels from a JSON list, a JSON object or a model's config.json. */
#include "classify/labels_parts.h"

#include "frontend/failure.h"
#include "frontend/json_document.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* A first line such as "[background]" is a label. JSON after a comment or a Markdown fence is
 * invalid, but it counts as JSON so that its lines do not become labels. */
bool labels_are_json(const char *text) {
    text += strspn(text, " \t\r\n");
    if (strncmp(text, "//", 2) == 0 || strncmp(text, "```json", 7) == 0)
        return true;
    if (*text != '[' && *text != '{')
        return false;
    char next = text[1 + strspn(text + 1, " \t\r\n")];
    return strchr("\"[]{}", next) || (*text == '[' && isdigit((uint8_t)next));
}

typedef struct number_text {
    char text[24];
} number_text;

/* A label is a string, an integer, or Keras's pair of a synset id and a name. An integer's digits
 * are stored in `digits`. */
static sard_status read_label(const json_t *json, number_text *digits, label_entry *entry,
                              sard_error *error) {
    const char *first = json_string_value(json_array_get(json, 0));
    entry->name = json_string_value(json);
    if (json_is_integer(json)) {
        snprintf(digits->text, sizeof digits->text, "%" JSON_INTEGER_FORMAT,
                 json_integer_value(json));
        entry->name = digits->text;
    } else if (first && label_is_synset(first)) {
        entry->synset = first;
        entry->name = json_string_value(json_array_get(json, 1));
    }
    if (!entry->name)
        return fail(error, SARD_INVALID_FILE, "the label of class %zu is not a string",
                    entry->number);
    return SARD_OK;
}

/* With `has_number_keys`, {"0": 7} gives class 0 the label 7, and not class 7 the label 0. */
static sard_status read_entries(json_t *json, bool has_number_keys, label_entry *entries,
                                number_text *digits, sard_error *error) {
    for (size_t i = 0; i < json_array_size(json); i++) {
        entries[i].number = i;
        TRY(read_label(json_array_get(json, i), &digits[i], &entries[i], error));
    }
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(json, key, value) {
        label_entry *entry = entries++;
        if (!has_number_keys && json_is_integer(value) && json_integer_value(value) >= 0)
            *entry = (label_entry){.number = (size_t)json_integer_value(value), .name = key};
        else if (table_read_number(key, &entry->number))
            TRY(read_label(value, digits++, entry, error));
        else
            return fail(error, SARD_INVALID_FILE,
                        "the key '%s' is not a class number, and there is no \"id2label\"", key);
    }
    return SARD_OK;
}

/* Returns the member of a config.json that holds the labels, or else the document itself. */
static json_t *find_labels(json_t *document) {
    static const char *const keys[] = {"id2label", "label_names", "labels", "label2id"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        json_t *member = json_object_get(document, keys[i]);
        if (json_is_object(member) || json_is_array(member))
            return member;
    }
    return document;
}

sard_status labels_read_json(const char *text, label_list *labels, sard_error *error) {
    json_t *document = NULL;
    TRY(document_parse(text, strlen(text), &document, error));
    json_t *json = find_labels(document);
    size_t count = json_array_size(json) + json_object_size(json);
    label_entry *entries = calloc(count + 1, sizeof *entries);
    number_text *digits = calloc(count + 1, sizeof *digits);
    bool has_number_keys = json == json_object_get(document, "id2label");
    sard_status status = entries && digits
                             ? read_entries(json, has_number_keys, entries, digits, error)
                             : OUT_OF_MEMORY(error);
    if (status == SARD_OK)
        status = labels_assign(entries, count, labels, error);
    free(digits);
    free(entries);
    json_decref(document);
    return status;
}
