#include "model_flags.h"

#include "support/failure.h"

#include <stdlib.h>
#include <string.h>

bool shape_flag_parse(const char *text, size_t *name_length, tensor_shape *shape) {
    const char *cursor = strrchr(text, '=');
    if (!cursor || cursor == text)
        return false;
    *name_length = (size_t)(cursor - text);
    shape->rank = 0;
    do {
        size_t length = strspn(++cursor, "0123456789");
        if (length == 0 || length > 18 || shape->rank == SHAPE_MAX_RANK)
            return false;
        shape->sizes[shape->rank++] = strtoll(cursor, NULL, 10);
        cursor += length;
    } while (*cursor == 'x');
    return *cursor == '\0';
}

static const char *check_shape(const char *value) {
    size_t name_length = 0;
    tensor_shape shape;
    return shape_flag_parse(value, &name_length, &shape) ? NULL
                                                         : "NAME=SIZES, such as x=1x3x224x224";
}

static const char *check_option(const char *value) {
    return strchr(value, '=') ? NULL : "NAME=VALUE, such as tf32=1";
}

const flag model_flags[] = {
    {"--provider", "NAME", "auto (default), cpu, cuda or opencl"},
    {"--device", "N", "The provider's device (default 0)"},
    {"--threads", "N", "The most threads to use (default: one per CPU)"},
    {"--shape", "NAME=SIZES", "An input's shape, such as x=1x3x224x224; repeatable", check_shape},
    {"--optimize", "LEVEL", "none, basic or all (default)"},
    {"--memory-limit", "SIZE", "The most memory for the model, such as 2GB"},
    {"--timeout", "SECONDS", "The most time for one inference"},
    {"--plugin", "LIBRARY", "A library of custom operators; repeatable"},
    {"--option", "NAME=VALUE", "Any option of sard.h, such as tactics=-cudnn; repeatable",
     check_option},
    {"--verbose", NULL, "Log what the library decides"},
    {0},
};

/* Sets the option whose name is `prefix` and then the text up to `equals`. */
static sard_status set_named(sard_options *options, const char *prefix, const char *text,
                             const char *equals, sard_error *error) {
    char *name = NULL;
    if (asprintf(&name, "%s%.*s", prefix, (int)(equals - text), text) < 0)
        return OUT_OF_MEMORY(error);
    sard_status status = sard_options_set(options, name, equals + 1, error);
    free(name);
    return status;
}

sard_status model_options_create(const arguments *given, sard_options **result, sard_error *error) {
    static const struct {
        const char *flag, *option;
    } settings[] = {
        {"--provider", "provider"}, {"--device", "device"},   {"--threads", "threads"},
        {"--optimize", "optimize"}, {"--timeout", "timeout"}, {"--memory-limit", "memory_limit"},
    };
    TRY(sard_options_create(result, error));
    size_t position = 0;
    for (const char *text; (text = arguments_next(given, "--option", &position));)
        TRY(set_named(*result, "", text, strchr(text, '='), error));
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++) {
        const char *value = arguments_value(given, settings[i].flag);
        if (value && sard_options_set(*result, settings[i].option, value, error) != SARD_OK) {
            failure_prefix(error, "%s", settings[i].flag);
            return SARD_INVALID_ARGUMENT;
        }
    }
    position = 0;
    for (const char *text; (text = arguments_next(given, "--shape", &position));)
        TRY(set_named(*result, "shape:", text, strrchr(text, '='), error));
    position = 0;
    for (const char *path; (path = arguments_next(given, "--plugin", &position));)
        TRY(sard_options_set(*result, "plugin", path, error));
    return SARD_OK;
}
