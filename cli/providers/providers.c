/* `sard providers` lists the providers, and says which of them work on this machine. */
#include "arguments.h"
#include "frontend/console.h"
#include "frontend/json_document.h"

static sard_status run(const arguments *given, sard_error *error) {
    char *text = NULL;
    json_t *providers = NULL;
    TRY(sard_providers(&text, error));
    TRY(document_adopt(text, &providers, error));
    if (arguments_value(given, "--json"))
        return document_print(providers, error);
    for (size_t i = 0; i < json_array_size(providers); i++) {
        const json_t *provider = json_array_get(providers, i);
        bool is_available = json_is_true(json_object_get(provider, "available"));
        console_line(stdout, "%-7s %-12s %s", member_text(provider, "name"),
                     is_available ? "available" : "unavailable",
                     member_text(provider, "description"));
    }
    json_decref(providers);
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
