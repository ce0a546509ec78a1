#include "ops/text/unicode.h"

#include "base/error.h"
#include "ops/text/unicode_classes.h"
#include "ops/text/unicode_tables.h"

#include <stdlib.h>
#include <string.h>

static uint32_t map_case(const case_run *runs, size_t count, uint32_t character) {
    while (count > 1) {
        size_t half = count / 2;
        runs += runs[half].first <= character ? half : 0;
        count -= half;
    }
    uint32_t offset = character - runs->first;
    return offset <= runs->span && offset % runs->step == 0 ? character + (uint32_t)runs->shift
                                                            : character;
}

uint32_t unicode_lower(uint32_t character) {
    if (character < 0x80)
        return character - 'A' < 26 ? character + 32 : character;
    return map_case(lower_runs, COUNT_OF(lower_runs), character);
}

uint32_t unicode_upper(uint32_t character) {
    if (character < 0x80)
        return character - 'a' < 26 ? character - 32 : character;
    return map_case(upper_runs, COUNT_OF(upper_runs), character);
}

static int compare_links(const void *character, const void *link) {
    return (int)*(const uint32_t *)character - *(const uint16_t *)link;
}

uint32_t unicode_next_case(uint32_t character) {
    const uint16_t *link =
        bsearch(&character, case_links, COUNT_OF(case_links), sizeof *case_links, compare_links);
    if (link)
        return link[1];
    uint32_t lower = unicode_lower(character);
    return lower != character ? lower : unicode_upper(character);
}

static bool is_named(const char *name, size_t length, const char *candidate) {
    return strlen(candidate) == length && memcmp(name, candidate, length) == 0;
}

bool unicode_class_find(const char *name, size_t length, unicode_class *result) {
    *result = (unicode_class){.categories = is_named(name, length, "Any") ? UINT32_MAX : 0};
    for (size_t i = 0; i < COUNT_OF(category_names); i++)
        if ((length == 1 || length == 2) && memcmp(name, category_names[i], length) == 0)
            result->categories |= 2U << i;
    for (size_t i = 0; i < COUNT_OF(script_names); i++)
        if (is_named(name, length, script_names[i]))
            *result = (unicode_class){.categories = ~1U, .script = (int)i + 1};
    return result->categories != 0;
}

static int class_in_runs(const uint32_t *runs, size_t count, uint32_t character) {
    while (count > 1) {
        size_t half = count / 2;
        runs += runs[half] >> 8 <= character ? half : 0;
        count -= half;
    }
    return (int)(*runs & 255);
}

bool unicode_class_has(unicode_class set, uint32_t character) {
    if (!(set.categories >> class_in_runs(category_runs, COUNT_OF(category_runs), character) & 1))
        return false;
    return !set.script ||
           set.script == class_in_runs(script_runs, COUNT_OF(script_runs), character);
}
