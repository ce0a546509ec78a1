/* The facts about characters that the text operators need. They are Unicode 15.1's, and
 * do not depend on the installed locales. */
#ifndef OPS_TEXT_UNICODE_H
#define OPS_TEXT_UNICODE_H

#include "base/utf8.h"

#include <stddef.h>

#define MAX_CASES 4 /* in a cycle of unicode_next_case */

/* The simple case mappings: one character to one, whatever surrounds it. */
uint32_t unicode_lower(uint32_t character);
uint32_t unicode_upper(uint32_t character);

/* The characters that simple case folding makes equal form a cycle, such as K, k and the Kelvin
 * sign. This gives the next one, which is the character itself if it has no other case. */
uint32_t unicode_next_case(uint32_t character);

/* A set of general categories, or one script. */
typedef struct unicode_class {
    uint32_t categories; /* a bit for each */
    int script;          /* 0 for any */
} unicode_class;

/* Finds a class by RE2's name for it: a general category such as L or Lu, a script such as Greek,
 * or Any. */
bool unicode_class_find(const char *name, size_t length, unicode_class *result);

bool unicode_class_has(unicode_class set, uint32_t character);

#endif
