#include "classify/labels_parts.h"

#include "frontend/failure.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    SYNSET_LENGTH = 9
};

void labels_free(label_list *labels) {
    for (size_t i = 0; i < labels->count; i++)
        free(labels->items[i].name);
    free(labels->items);
    *labels = (label_list){0};
}

static sard_status allocate(label_list *labels, size_t count, sard_error *error) {
    *labels = (label_list){.items = calloc(count, sizeof *labels->items)};
    if (!labels->items)
        return OUT_OF_MEMORY(error);
    labels->count = count;
    return SARD_OK;
}

static bool starts_with_synset(const char *text) {
    return *text == 'n' && strspn(text + 1, "0123456789") == SYNSET_LENGTH - 1;
}

bool label_is_synset(const char *text) {
    return starts_with_synset(text) && text[SYNSET_LENGTH] == '\0';
}

static sard_status set_label(label *item, const char *name, const char *synset, sard_error *error) {
    if (starts_with_synset(name)) {
        synset = name;
        size_t gap = strspn(name + SYNSET_LENGTH, " \t,:;|");
        if (gap > 0 && name[SYNSET_LENGTH + gap] != '\0')
            name += SYNSET_LENGTH + gap;
    }
    if (synset)
        memcpy(item->synset, synset, SYNSET_LENGTH);
    item->name = strdup(name);
    return item->name ? SARD_OK : OUT_OF_MEMORY(error);
}

static sard_status wrong_count(const label_entry *entries, size_t count, size_t first_number,
                               size_t class_count, sard_error *error) {
    if (count == 0)
        return fail(error, SARD_INVALID_FILE, "the file holds no labels");
    char advice[256] = "it needs one for each";
    if (count + 1 == class_count && first_number == 1)
        snprintf(advice, sizeof advice,
                 "the numbers start at 1, so if class 0 is the background, add a label for it");
    else if (entries->line > 0 && count > 1)
        snprintf(
            advice, sizeof advice, "they run from '%.40s' on line %zu to '%.40s' on line %zu; %s",
            entries->name, entries->line, entries[count - 1].name, entries[count - 1].line,
            count > class_count ? "remove the rows that are not classes" : "add the missing ones");
    return fail(error, SARD_INVALID_FILE,
                "the file has %zu label%s, but the model has %zu classes; %s", count,
                count == 1 ? "" : "s", class_count, advice);
}

/* `rival` is the label that already has the entry's number, or NULL if that is out of range. */
static sard_status wrong_number(const label_entry *entry, const char *rival, size_t count,
                                sard_error *error) {
    if (rival)
        error_write(error,
                    "class %zu has two labels, '%.60s' and '%.60s'; give each its own number",
                    entry->number, rival, entry->name);
    else
        error_write(error,
                    "'%.60s' has the number %zu, but %zu labels must be numbered 0 to %zu, or 1 to "
                    "%zu; correct the numbers, or if they are part of the labels, use a JSON list",
                    entry->name, entry->number, count, count - 1, count);
    if (entry->line > 0)
        error_prefix(error, "line %zu", entry->line);
    return SARD_INVALID_FILE;
}

sard_status labels_assign(const label_entry *entries, size_t count, label_list *labels,
                          sard_error *error) {
    size_t first_number = 1;
    for (size_t i = 0; i < count; i++)
        if (entries[i].number == 0)
            first_number = 0;
    if (count != labels->count)
        return wrong_count(entries, count, first_number, labels->count, error);
    /* There are as many entries as classes, so if no two share a class, every class gets one. */
    for (const label_entry *entry = entries; entry < entries + count; entry++) {
        size_t index = entry->number - first_number;
        if (index >= count || labels->items[index].name)
            return wrong_number(entry, index < count ? labels->items[index].name : NULL, count,
                                error);
        TRY(set_label(&labels->items[index], entry->name, entry->synset, error));
    }
    return SARD_OK;
}

sard_status labels_parse(const char *text, size_t class_count, label_list *result,
                         sard_error *error) {
    TRY(allocate(result, class_count, error));
    sard_status status = labels_are_json(text) ? labels_read_json(text, result, error)
                                               : labels_read_lines(text, result, error);
    if (status != SARD_OK)
        labels_free(result);
    return status;
}

sard_status labels_number(size_t count, label_list *result, sard_error *error) {
    sard_status status = allocate(result, count, error);
    for (size_t i = 0; i < count && status == SARD_OK; i++) {
        char number[24];
        snprintf(number, sizeof number, "%zu", i);
        status = set_label(&result->items[i], number, NULL, error);
    }
    if (status != SARD_OK)
        labels_free(result);
    return status;
}

static int normalise(char character) {
    return character == '_' || character == '-' ? ' ' : tolower((uint8_t)character);
}

static bool is_alike(const char *name, size_t length, const char *text) {
    if (length == 0 || strlen(text) != length)
        return false;
    for (size_t i = 0; i < length; i++)
        if (normalise(name[i]) != normalise(text[i]))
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
