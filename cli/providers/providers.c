/* `sard providers` lists the providers, and says which of them work on this machine. */
#include "arguments.h"
#include "frontend/console.h"
#include "frontend/json_document.h"

static sard_status print_json(sard_error *error) {
    char *text = NULL;
    json_t *providers = NULL;
    TRY(sard_providers(&text, error));
    TRY(document_adopt(text, &providers, error));
    return document_print(providers, error);
}

static sard_status run(const arguments *given, sard_error *error) {
    if (arguments_value(given, "--json"))
        return print_json(error);
    const char *name = NULL;
    for (size_t i = 0; (name = sard_provider_name(i)); i++) {
        char description[1024];
        bool is_available = sard_provider_is_available(name, description, sizeof description);
        console_line(stdout, "%-7s %-12s %s", name, is_available ? "available" : "unavailable",
                     description);
    }
    return SARD_OK;
}

static const flag flags[] = {
    {.name = "--json", .help = "Print the report as JSON"},
    {0},
};

const command command_providers = {
    .name = "providers",
    .summary = "List the hardware that Sard can use here, best first",
    .usage = "[--json]",
    .details = "For a provider that is unavailable, it says why and what to install.\n",
    .example = "sard providers",
    .flags = flags,
    .run = run,
};
