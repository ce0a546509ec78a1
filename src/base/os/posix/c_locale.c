#include "base/os/c_locale.h"

#include "base/os/lock.h"

#include <locale.h>

static locale_t c_locale;

static void create_c_locale(void) {
    c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

void *c_locale_enter(void) {
    static once_guard once = ONCE_INITIALIZER;
    run_once(&once, create_c_locale);
    return uselocale(c_locale);
}

void c_locale_leave(void *previous) {
    uselocale(previous);
}
