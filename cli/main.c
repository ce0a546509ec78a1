/* The `sard` program: it finds the command, parses its arguments, runs it and reports a failure. */
#include "base/os/path.h"
#include "base/os/process.h"
#include "frontend/console.h"
#include "model/model_flags.h"

#include <string.h>

static const command *const commands[] = {
    &command_run,
    &command_classify,
    &command_bench,
    &command_build,
    &command_inspect,
    &command_verify,
    &command_providers,
    &command_serve,
    &command_trtexec,
    &command_pull,
    NULL,
};

static void print_overview(FILE *stream) {
    fputs("Usage: sard COMMAND [ARGUMENTS]\n\nRuns ONNX models.\n\nCommands:\n", stream);
    for (const command *const *entry = commands; *entry; entry++)
        fprintf(stream, "  %-10s %s\n", (*entry)->name, (*entry)->summary);
    fputs("\n'sard COMMAND --help' describes a command, and 'sard --version' prints the version.\n"
          "\nExample:\n  sard classify resnet50.onnx photos/ --labels labels.txt\n",
          stream);
}

static void on_log(void *user, sard_log_level level, const char *message) {
    (void)user;
    console_line(stderr, "%s%s", level == SARD_LOG_WARNING ? "warning: " : "", message);
}

static sard_log_level log_level(const arguments *given) {
    if (arguments_value(given, "--debug"))
        return SARD_LOG_DEBUG;
    return arguments_value(given, "--verbose") ? SARD_LOG_INFO : SARD_LOG_WARNING;
}

static int execute(const command *chosen, int count, char **words) {
    sard_error error = {""};
    arguments given;
    int result = EXIT_DONE;
    sard_status status = arguments_parse(chosen, count, words, &given, &error);
    if (status == SARD_OK && chosen->model_flags && !given.wants_help)
        status = model_options_create(&given, &given.options, &error);
    if (status != SARD_OK) {
        console_line(stderr, "sard %s: %s", chosen->name, error.message);
        console_line(stderr, "Usage: sard %s %s", chosen->name, chosen->usage);
        console_line(stderr, "See 'sard %s --help'.", chosen->name);
        result = EXIT_USAGE;
    } else if (given.wants_help) {
        command_print_help(chosen);
    } else {
        sard_set_log(on_log, NULL, log_level(&given));
        if (chosen->run(&given, &error) != SARD_OK) {
            console_line(stderr, "sard %s: %s", chosen->name, error.message);
            result = EXIT_FAILED;
        }
    }
    console_progress_end();
    if (chosen->conclude && !given.wants_help)
        chosen->conclude(result == EXIT_DONE);
    arguments_free(&given);
    return result;
}

static int dispatch(int count, char **words) {
    if (count < 1) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    if (strcmp(words[0], "--version") == 0) {
        printf("sard %s\n", sard_version());
        return EXIT_DONE;
    }
    bool wants_help =
        !strcmp(words[0], "--help") || !strcmp(words[0], "-h") || !strcmp(words[0], "help");
    if (wants_help && count == 1) {
        print_overview(stdout);
        return EXIT_DONE;
    }
    const char *name = words[wants_help ? 1 : 0];
    for (const command *const *entry = commands; *entry; entry++)
        if (strcmp(name, (*entry)->name) == 0)
            return wants_help ? execute(*entry, 1, (char *[]){"--help"})
                              : execute(*entry, count - 1, words + 1);
    console_line(stderr, "sard: unknown command '%s'. See 'sard --help'.", name);
    return EXIT_USAGE;
}

int main(int argc, char **argv) {
    process_start(&argc, &argv);
    model_flags_initialize();
    console_open();
    const char *name = argc > 0 ? path_name(argv[0]) : "";
    bool is_trtexec = strcmp(name, "trtexec") == 0 || strcasecmp(name, "trtexec.exe") == 0;
    int result =
        is_trtexec ? execute(&command_trtexec, argc - 1, argv + 1) : dispatch(argc - 1, argv + 1);
    return console_finish() ? result : EXIT_FAILED;
}
