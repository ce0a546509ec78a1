/* Prints docs/options.md from the library's table of options. */
#include "sard.h"

#include <stdio.h>

static void print_code(const char *text) {
    if (text)
        printf(" `%s` |", text);
    else
        printf(" |");
}

static void print_table(sard_option_scope scope, const char *heading, const char *introduction) {
    printf(
        "\n## %s\n\n%s\n\n| Option | Flag | Value | Default | Meaning |\n|---|---|---|---|---|\n",
        heading, introduction);
    const sard_option *option = NULL;
    for (size_t i = 0; (option = sard_option_at(i)); i++) {
        if (option->scope != scope)
            continue;
        printf("|");
        print_code(option->name);
        print_code(option->flag);
        printf(" %s |", option->placeholder ? option->placeholder : "0 or 1");
        print_code(option->default_text);
        printf(" %s.%s |\n", option->help, option->repeats ? " It may be set several times." : "");
    }
}

int main(void) {
    puts("# Options\n\n"
         "<!-- `make docs` writes this page from src/session/options.c. -->\n\n"
         "An option has the same name and the same text wherever you set it. These all limit a run "
         "to half a second:\n\n"
         "| From | Setting |\n|---|---|\n"
         "| The command | `--timeout 0.5`, or `--option timeout=0.5`, which also serves options "
         "that have no flag |\n"
         "| Python | `options.add_session_config_entry(\"sard.timeout\", \"0.5\")`, or the keyword "
         "`timeout=0.5` of `sard.build` |\n"
         "| C | `sard_options_set(options, \"timeout\", \"0.5\", &error)`; `sard_option_at` lists "
         "the options |\n\n"
         "A flag for an option that is 0 or 1 takes no value, and sets it to 1.");
    print_table(
        SARD_OPTION_MODEL, "Loading a model",
        "These are fixed once the model is loaded. KB, MB and GB count in 1024s. An expected shape "
        "is a hint for\n"
        "tuning, and other shapes still run. The command writes it as `--shape NAME=SIZES`.");
    print_table(
        SARD_OPTION_CONTEXT, "Running",
        "A context starts with its model's values of these, and `sard_context_set` changes them.");
    print_table(SARD_OPTION_BUILD, "Building",
                "Only a [build](engines.md) reads these. `sard build` has the flag `--precision`.");
    return 0;
}
