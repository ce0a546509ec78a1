#include "host.h"

#include <string.h>
#include <unistd.h>

static const struct {
    const char *name;
    int word_count;
    void (*run)(const request *asked);
} scenarios[] = {
    {"allocations", 3, fail_allocations},
    {"threads", 3, race_threads},
    {"fork", 2, fork_while_busy},
    {"quota", 2, obey_quota},
    {"repeat", 2, repeat_runs},
    {"shapes", 2, vary_shapes},
    {"sizes", 2, run_sizes},
    {"growth", 3, measure_growth},
    {"balance", 2, measure_balance},
};

void give_up(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    _exit(1);
}

int main(int count, char **arguments) {
    fputs("started\n", stderr); /* so a sanitizer that fails to start is told from a failure */
    size_t chosen = 0;
    require(count > 1, "no scenario is named");
    while (strcmp(scenarios[chosen].name, arguments[1]) != 0)
        require(++chosen < COUNT_OF(scenarios), "there is no scenario '%s'", arguments[1]);
    int first_option = 2 + scenarios[chosen].word_count;
    require(count >= first_option, "too few words");
    request asked = {arguments + 2, calloc(2 * (size_t)count, sizeof(char *))};
    for (int i = first_option, next = 0; i < count; i++) {
        asked.settings[next++] = strsep(&arguments[i], "=");
        asked.settings[next++] = arguments[i];
    }
    scenarios[chosen].run(&asked);
    free(asked.settings);
    return 0;
}
