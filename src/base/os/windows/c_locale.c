#include "base/os/c_locale.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>

typedef struct saved_locale {
    int mode;
    char name[];
} saved_locale;

/* Changing a locale is slow here, and only its decimal point matters. */
void *c_locale_enter(void) {
    if (strcmp(localeconv()->decimal_point, ".") == 0)
        return NULL;
    int mode = _configthreadlocale(_ENABLE_PER_THREAD_LOCALE);
    const char *name = setlocale(LC_NUMERIC, NULL);
    saved_locale *previous = malloc(sizeof *previous + strlen(name) + 1);
    if (!previous) {
        _configthreadlocale(mode);
        return NULL;
    }
    previous->mode = mode;
    memcpy(previous->name, name, strlen(name) + 1);
    setlocale(LC_NUMERIC, "C");
    return previous;
}

void c_locale_leave(void *previous) {
    const saved_locale *saved = previous;
    if (!saved)
        return;
    setlocale(LC_NUMERIC, saved->name);
    _configthreadlocale(saved->mode);
    free(previous);
}
