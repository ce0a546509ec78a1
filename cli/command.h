/* A command of the `sard` program. To add one, define it in a folder of its own, declare it below,
 * and list it in main.c. */
#ifndef CLI_COMMAND_H
#define CLI_COMMAND_H

#include "sard.h"

#include <stdbool.h>

enum exit_status {
    EXIT_DONE = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2
};

/* A list of flags ends with a zeroed one. */
typedef struct flag {
    const char *name;        /* with its dashes */
    const char *placeholder; /* for the value; NULL when the flag takes none */
    const char *help;        /* NULL for a flag that is accepted and has no effect */
    /* Optional. Returns NULL for a good value, else what is expected. */
    const char *(*check)(const char *value);
    const char *alias;    /* optional, such as "-o" */
    const char *excludes; /* optional: a flag that cannot be given with this one */
    const char *bare;     /* optional: the value when it is given without one */
    bool is_required;
} flag;

typedef struct arguments arguments;

typedef struct command {
    const char *name;
    const char *summary;
    const char *usage;   /* what follows the name */
    const char *details; /* optional; whole lines */
    const char *example;
    const flag *flags;
    const char *operands[2]; /* the names of the required operands */
    bool repeats_last_operand;
    const flag *model_flags; /* for a command that loads a model, its first operand; else NULL */
    /* Runs after the usage has been checked, so its failure gives EXIT_FAILED. */
    sard_status (*run)(const arguments *given, sard_error *error);
    /* Optional. Checks the usage rules that the table of flags cannot express. */
    sard_status (*check_usage)(const arguments *given, sard_error *error);
    /* Optional. Prints the command's last line, even after wrong usage. */
    void (*conclude)(bool has_passed);
} command;

extern const command command_bench;
extern const command command_build;
extern const command command_classify;
extern const command command_inspect;
extern const command command_providers;
extern const command command_pull;
extern const command command_run;
extern const command command_serve;
extern const command command_trtexec;
extern const command command_verify;

#endif
