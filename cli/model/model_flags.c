#include "model/model_flags.h"

#include "frontend/failure.h"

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

static const char *check_axis(const char *value) {
    size_t name_length = 0;
    tensor_shape shape;
    bool is_valid = shape_flag_parse(value, &name_length, &shape) && shape.rank == 1;
    return is_valid ? NULL : "NAME=SIZE, such as batch=8";
}

static const char *check_option(const char *value) {
    return strchr(value, '=') ? NULL : "NAME=VALUE, such as tf32=1";
}

static bool is_shape(const sard_option *option) {
    return strcmp(option->name, "shape:NAME") == 0;
}

flag model_flags[MODEL_FLAG_CAPACITY];

void model_flags_initialize(void) {
    static char helps[MODEL_FLAG_CAPACITY][160];
    size_t count = 0;
    const sard_option *option = NULL;
    for (size_t i = 0; (option = sard_option_at(i)) && count + 5 < MODEL_FLAG_CAPACITY; i++) {
        if (!option->flag)
            continue;
        if (option->placeholder && option->default_text)
            snprintf(helps[count], sizeof *helps, "%s (default %s)", option->help,
                     option->default_text);
        else
            snprintf(helps[count], sizeof *helps, "%s%s", option->help,
                     option->repeats ? "; repeatable" : "");
        model_flags[count] =
            (flag){.name = option->flag,
                   .placeholder = is_shape(option) ? "NAME=SIZES" : option->placeholder,
                   .help = helps[count],
                   .check = is_shape(option) ? check_shape : NULL};
        count++;
    }
    model_flags[count++] =
        (flag){.name = "--axis",
               .placeholder = "NAME=SIZE",
               .help = "The size of a named axis, in every input that has it; repeatable",
               .check = check_axis};
    model_flags[count++] =
        (flag){.name = "--option",
               .placeholder = "NAME=VALUE",
               .help = "Any option of the library, such as tactics=-cudnn; repeatable",
               .check = check_option};
    model_flags[count++] = (flag){.name = "--verbose", .help = "Log what the library decides"};
    model_flags[count] =
        (flag){.name = "--debug", .help = "Log that, and why each rewrite or fusion was declined"};
}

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

/* A flag that takes no value turns its option on. */
static sard_status set_from_flag(sard_options *options, const sard_option *option, const char *text,
                                 sard_error *error) {
    sard_status status = is_shape(option)
                             ? set_named(options, "shape:", text, strrchr(text, '='), error)
                             : sard_options_set(options, option->name, *text ? text : "1", error);
    if (status != SARD_OK)
        error_prefix(error, "%s", option->flag);
    return status;
}

sard_status model_options_create(const arguments *given, sard_options **result, sard_error *error) {
    TRY(sard_options_create(result, error));
    size_t position = 0;
    for (const char *text; (text = arguments_next(given, "--option", &position));)
        TRY(set_named(*result, "", text, strchr(text, '='), error));
    const sard_option *option = NULL;
    for (size_t i = 0; (option = sard_option_at(i)); i++) {
        position = 0;
        for (const char *text;
             option->flag && (text = arguments_next(given, option->flag, &position));)
            TRY(set_from_flag(*result, option, text, error));
    }
    return SARD_OK;
}

sard_status size_options_create(const arguments *given, sard_options **result, sard_error *error) {
    TRY(sard_options_create(result, error));
    size_t position = 0;
    for (const char *text; (text = arguments_next(given, "--shape", &position));)
        TRY(set_named(*result, "shape:", text, strrchr(text, '='), error));
    position = 0;
    for (const char *text; (text = arguments_next(given, "--axis", &position));)
        TRY(set_named(*result, "fix_axis:", text, strrchr(text, '='), error));
    return SARD_OK;
}
