/* A parsed command line. getopt_long is not used because it accepts abbreviations, which every new
 * flag could break. */
#ifndef CLI_ARGUMENTS_H
#define CLI_ARGUMENTS_H

#include "command.h"

#include <stdio.h>

typedef struct argument {
    const char *flag; /* NULL for an operand */
    const char *value;
} argument;

struct arguments {
    argument *items;
    size_t count;
    bool wants_help;
    sard_options *options; /* from the flags of a command that loads a model */
};

/* Takes the words after the command's name. Every failure is wrong usage. The caller frees the
 * result after a failure too. */
sard_status arguments_parse(const command *chosen, int count, char **words, arguments *result,
                            sard_error *error);
void arguments_free(arguments *given);

/* Steps through the values of a flag, or the operands if `name` is NULL. Start *position at 0. */
const char *arguments_next(const arguments *given, const char *name, size_t *position);

/* The last value of a flag: "" for one that takes none, NULL when it was not given. */
const char *arguments_value(const arguments *given, const char *name);

/* The value of a flag that check_count or check_positive_count has checked. */
size_t arguments_count(const arguments *given, const char *name, size_t fallback);
const char *check_count(const char *value);
const char *check_positive_count(const char *value);

/* The value of a flag whose check accepts only numbers. */
double arguments_number(const arguments *given, const char *name, double fallback);

void command_print_help(const command *chosen);

#endif
