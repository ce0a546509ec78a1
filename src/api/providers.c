/* The public functions that list the providers. */
#include "session/providers.h"
#include "api/require.h"
#include "base/text.h"

#include <stdio.h>
#include <string.h>

static const provider_choice best_first[] = {PROVIDER_CUDA, PROVIDER_OPENCL, PROVIDER_CPU};

const char *sard_provider_name(size_t index) {
    return index < COUNT_OF(best_first) ? provider_names[best_first[index]] : NULL;
}

int sard_provider_is_available(const char *name, char *description, size_t size) {
    sard_error line = {"this build of Sard has no such provider"};
    int choice = name ? provider_find(name, strlen(name)) : -1;
    bool works = choice > PROVIDER_AUTO && provider_is_available(choice, &line);
    if (description)
        snprintf(description, size, "%s", line.message);
    return works;
}

sard_status sard_providers(char **json, sard_error *error) {
    REQUIRE(json);
    text out = {0};
    text_format(&out, "[");
    for (size_t i = 0; i < COUNT_OF(best_first); i++) {
        sard_error line;
        bool works = provider_is_available(best_first[i], &line);
        if (works)
            provider_describe_libraries(best_first[i], &line);
        text_json_next(&out, NULL);
        text_format(&out, "{\"name\":\"%s\",\"available\":%s", sard_provider_name(i),
                    works ? "true" : "false");
        text_json_field(&out, "description", line.message);
        text_format(&out, "}");
    }
    text_format(&out, "]");
    return text_finish(&out, json, error);
}
