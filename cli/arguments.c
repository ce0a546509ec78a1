#include "arguments.h"

#include "frontend/failure.h"

#include <stdlib.h>
#include <string.h>

enum {
    HELP_COLUMN = 28
};

static bool name_equals(const char *name, const char *word, size_t length) {
    return name && strlen(name) == length && memcmp(name, word, length) == 0;
}

static const flag *find_flag(const flag *flags, const char *word, size_t length) {
    for (; flags->name; flags++)
        if (name_equals(flags->name, word, length) || name_equals(flags->alias, word, length))
            return flags;
    return NULL;
}

/* Reads the flag at words[*index], and moves on to its value if that is the next word. */
static sard_status parse_flag(const command *chosen, int count, char **words, int *index,
                              argument *result, sard_error *error) {
    const char *word = words[*index];
    size_t length = strcspn(word, "=");
    const flag *found = find_flag(chosen->flags, word, length);
    if (!found && chosen->model_flags)
        found = find_flag(chosen->model_flags, word, length);
    if (!found)
        return fail(error, SARD_INVALID_ARGUMENT, "unknown option '%.*s'", (int)length, word);
    *result = (argument){.flag = found->name, .value = ""};
    if (!found->placeholder)
        return word[length] ? fail(error, SARD_INVALID_ARGUMENT, "%s takes no value", found->name)
                            : SARD_OK;
    if (word[length] == '=')
        result->value = word + length + 1;
    else if (*index + 1 < count && strncmp(words[*index + 1], "--", 2) != 0)
        result->value = words[++*index];
    else if (found->bare)
        result->value = found->bare;
    if (*result->value == '\0')
        return fail(error, SARD_INVALID_ARGUMENT, "%s needs a value: %s %s", found->name,
                    found->name, found->placeholder);
    const char *expected = found->check ? found->check(result->value) : NULL;
    if (expected)
        return fail(error, SARD_INVALID_ARGUMENT, "%s takes %s, not '%s'", found->name, expected,
                    result->value);
    return SARD_OK;
}

static sard_status check_operands(const command *chosen, const arguments *given,
                                  sard_error *error) {
    size_t position = 0;
    for (size_t i = 0; i < COUNT_OF(chosen->operands); i++)
        if (chosen->operands[i] && !arguments_next(given, NULL, &position))
            return fail(error, SARD_INVALID_ARGUMENT, "%s is missing", chosen->operands[i]);
    const char *extra = arguments_next(given, NULL, &position);
    if (extra && !chosen->repeats_last_operand)
        return fail(error, SARD_INVALID_ARGUMENT, "unexpected argument '%s'", extra);
    return SARD_OK;
}

sard_status arguments_parse(const command *chosen, int count, char **words, arguments *result,
                            sard_error *error) {
    *result = (arguments){.items = calloc((size_t)count + 1, sizeof(argument))};
    if (!result->items)
        return OUT_OF_MEMORY(error);
    for (int i = 0; i < count && strcmp(words[i], "--") != 0; i++)
        result->wants_help |= strcmp(words[i], "--help") == 0 || strcmp(words[i], "-h") == 0;
    if (result->wants_help)
        return SARD_OK;
    bool takes_flags = true;
    for (int i = 0; i < count; i++) {
        if (takes_flags && strcmp(words[i], "--") == 0)
            takes_flags = false;
        else if (takes_flags && words[i][0] == '-' && words[i][1] != '\0')
            TRY(parse_flag(chosen, count, words, &i, &result->items[result->count++], error));
        else
            result->items[result->count++] = (argument){.value = words[i]};
    }
    TRY(check_operands(chosen, result, error));
    for (const flag *entry = chosen->flags; entry->name; entry++)
        if (entry->excludes && arguments_value(result, entry->name) &&
            arguments_value(result, entry->excludes))
            return fail(error, SARD_INVALID_ARGUMENT, "%s and %s cannot be used together",
                        entry->name, entry->excludes);
    for (const flag *entry = chosen->flags; entry->name; entry++)
        if (entry->is_required && !arguments_value(result, entry->name))
            return fail(error, SARD_INVALID_ARGUMENT, "%s is missing", entry->name);
    return chosen->check_usage ? chosen->check_usage(result, error) : SARD_OK;
}

void arguments_free(arguments *given) {
    free(given->items);
    sard_options_release(given->options);
}

const char *arguments_next(const arguments *given, const char *name, size_t *position) {
    while (*position < given->count) {
        const argument *item = &given->items[(*position)++];
        if (name && item->flag ? strcmp(name, item->flag) == 0 : name == item->flag)
            return item->value;
    }
    return NULL;
}

const char *arguments_value(const arguments *given, const char *name) {
    const char *last = NULL;
    size_t position = 0;
    for (const char *value; (value = arguments_next(given, name, &position));)
        last = value;
    return last;
}

size_t arguments_count(const arguments *given, const char *name, size_t fallback) {
    const char *value = arguments_value(given, name);
    return value ? strtoul(value, NULL, 10) : fallback;
}

double arguments_number(const arguments *given, const char *name, double fallback) {
    const char *value = arguments_value(given, name);
    return value ? strtod(value, NULL) : fallback;
}

const char *check_count(const char *value) {
    size_t length = strspn(value, "0123456789");
    return value[length] == '\0' && length <= 9 ? NULL : "a whole number of up to nine digits";
}

const char *check_positive_count(const char *value) {
    return check_count(value) || strtoul(value, NULL, 10) == 0
               ? "a positive whole number of up to nine digits"
               : NULL;
}

static void print_flags(const char *heading, const flag *flags) {
    printf("\n%s:\n", heading);
    for (; flags->name; flags++) {
        char form[64];
        snprintf(form, sizeof form, "%s%s%s %s", flags->alias ? flags->alias : "",
                 flags->alias ? ", " : "", flags->name,
                 flags->placeholder ? flags->placeholder : "");
        int width = printf("  %s", form);
        if (width > HELP_COLUMN - 2)
            printf("\n%*s", HELP_COLUMN, "");
        else
            printf("%*s", HELP_COLUMN - width, "");
        puts(flags->help ? flags->help : "No effect");
    }
}

void command_print_help(const command *chosen) {
    printf("Usage: sard %s %s\n\n%s.\n%s", chosen->name, chosen->usage, chosen->summary,
           chosen->details ? chosen->details : "");
    print_flags("Options", chosen->flags);
    if (chosen->model_flags)
        print_flags("Model options", chosen->model_flags);
    printf("\nExample:\n  %s\n", chosen->example);
}
