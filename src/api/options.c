#include "api/options.h"

#include "api/samples.h"
#include "base/checked.h"
#include "base/machine.h"
#include "base/pool.h"
#include "base/text.h"
#include "gpu/tactic.h"
#include "ops/plugin.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

const char *const optimize_names[] = {"none", "basic", "all"};

static const sard_options defaults = {.optimize = OPTIMIZE_ALL};

const sard_options *options_or_defaults(const sard_options *options) {
    return options ? options : &defaults;
}

import_options options_for_import(const sard_options *options, bool opens_defaults) {
    return (import_options){options->data_folder, opens_defaults, options->plugins,
                            options->attached};
}

sard_status sard_options_create(sard_options **result, sard_error *error) {
    REQUIRE(result);
    *result = memory_allocate(NULL, sizeof **result);
    if (!*result)
        return fail_memory(error);
    **result = defaults;
    return SARD_OK;
}

void sard_options_release(sard_options *options) {
    for (const sample *next = options ? options->samples : NULL; next; next = next->next)
        sample_release(next);
    if (options)
        arena_destroy(&options->memory);
    memory_free(options);
}

sard_status sard_options_add_sample(sard_options *options, const sard_tensor *const *inputs,
                                    size_t input_count, sard_error *error) {
    REQUIRE(options);
    REQUIRE(inputs || input_count == 0);
    sample *added;
    TRY(sample_create(&options->memory, inputs, input_count, &added, error));
    *(options->samples ? &options->last_sample->next : &options->samples) = added;
    options->last_sample = added;
    return SARD_OK;
}

static sard_status refuse(const char *name, const char *setting, const char *expected,
                          sard_error *error) {
    return fail(error, SARD_INVALID_ARGUMENT, "the option '%s' is '%s', but must be %s", name,
                setting, expected);
}

/* Reads a number from 0 to `most`, and moves past it. */
static bool read_count(const char **cursor, int64_t most, int64_t *count) {
    char *end;
    errno = 0;
    *count = strtoll(*cursor, &end, 10);
    bool is_valid = end != *cursor && errno == 0 && *count >= 0 && *count <= most;
    *cursor = end;
    return is_valid;
}

static bool parse_count(const char *setting, int64_t most, int64_t *count) {
    return read_count(&setting, most, count) && !*setting;
}

/* The index of `setting` among the choices, or -1. */
static int parse_choice(const char *setting, const char *const *choices, int count) {
    while (--count >= 0 && !word_matches(choices[count], setting, strlen(setting))) {
    }
    return count;
}

/* KB, MB and GB count in 1024s, as sizes of memory usually do. */
static bool parse_bytes(const char *setting, size_t *bytes) {
    static const char *const endings[] = {"", "B", "iB"};
    static const char prefixes[] = "KMGT";
    char *unit;
    double number = number_parse(setting, &unit);
    if (unit == setting)
        return false;
    unit += strspn(unit, " ");
    const char *prefix = *unit ? strchr(prefixes, *unit & ~0x20) : NULL;
    if (prefix && *prefix) {
        number *= (double)((int64_t)1 << 10 * (prefix - prefixes + 1));
        unit++;
    }
    if (!(number == 0 || (number >= 1 && number < 0x1p62)) || parse_choice(unit, endings, 3) < 0)
        return false;
    *bytes = (size_t)number;
    return true;
}

/* Names with commas between. Plain ones are the only ones allowed; those after a minus are not. */
static bool parse_tactics(const char *setting, unsigned *excluded) {
    unsigned named = 0, removed = 0;
    for (const char *cursor = setting; *(cursor += strspn(cursor, ", ")) != 0;) {
        unsigned *list = *cursor == '-' ? &removed : &named;
        cursor += list == &removed;
        size_t length = strcspn(cursor, ", ");
        char word[16] = {0};
        memcpy(word, cursor, length < sizeof word ? length : 0);
        cursor += length;
        int choice = parse_choice(word, tactic_names, TACTIC_COUNT);
        if (choice < 0 && strcasecmp(word, "all") != 0)
            return false;
        *list |= choice < 0 ? ~0U : 1U << choice;
    }
    *excluded = (named ? ~named : 0) | removed;
    return named || removed;
}

static sard_status add_hint(sard_options *options, const char *name, const char *setting,
                            sard_error *error) {
    shape_hint hint = {.next = options->hints};
    for (const char *cursor = setting; *cursor; hint.rank++) {
        bool is_separated = hint.rank == 0 || *cursor++ == 'x';
        if (!is_separated || hint.rank == MAX_RANK ||
            !read_count(&cursor, MAX_ELEMENTS, &hint.shape[hint.rank]))
            return refuse(name, setting, "sizes such as 1x3x224x224", error);
    }
    hint.input = arena_format(&options->memory, "%s", name + strlen(HINT_PREFIX));
    shape_hint *kept = hint.input ? arena_copy(&options->memory, &hint, sizeof hint) : NULL;
    if (!kept)
        return fail_memory(error);
    options->hints = kept;
    return SARD_OK;
}

static sard_status add_plugin(sard_options *options, const char *path, sard_error *error) {
    plugin_path added = {options->plugins, arena_format(&options->memory, "%s", path)};
    const plugin_path *kept =
        added.path ? arena_copy(&options->memory, &added, sizeof added) : NULL;
    if (!kept)
        return fail_memory(error);
    options->plugins = kept;
    return SARD_OK;
}

int run_settings_threads(const run_settings *settings) {
    return settings->threads ? settings->threads : (int)min_i64(machine_processors(), MAX_THREADS);
}

sard_status run_settings_set(run_settings *settings, const char *name, const char *setting,
                             sard_error *error) {
    int64_t count;
    if (strcmp(name, "threads") == 0) {
        if (!parse_count(setting, INT32_MAX, &count))
            return refuse(name, setting, "a whole number, or 0 for every processor", error);
        settings->threads = count < MAX_THREADS ? (int)count : MAX_THREADS;
    } else if (strcmp(name, "stream") == 0) {
        char *end;
        errno = 0;
        uintptr_t address = strtoull(setting, &end, 0);
        if (*setting < '0' || *setting > '9' || *end || errno != 0)
            return refuse(name, setting, "the address of a CUDA stream, or 0 for none", error);
        settings->borrowed_stream = (void *)address;
    } else if (strcmp(name, "timeout") == 0) {
        char *end;
        double seconds = number_parse(setting, &end);
        if (end == setting || *end || !(seconds >= 0))
            return refuse(name, setting, "a number of seconds, or 0 for no limit", error);
        settings->timeout = seconds;
    } else if (strcmp(name, "profile") == 0) {
        if (!parse_count(setting, 1, &count))
            return refuse(name, setting, "0 or 1", error);
        settings->profile = count;
    } else if (strcmp(name, "grow_caches") == 0) {
        if (!parse_count(setting, 1, &count))
            return refuse(name, setting, "0 or 1", error);
        settings->grow_caches = count;
    } else {
        return fail(error, SARD_INVALID_ARGUMENT, "there is no option '%s' here", name);
    }
    return SARD_OK;
}

sard_status sard_options_set(sard_options *options, const char *name, const char *text,
                             sard_error *error) {
    static const char *const providers[] = {"auto", "cpu", "cuda", "opencl"};
    REQUIRE(options);
    REQUIRE(name);
    REQUIRE(text);
    if (strcmp(name, "provider") == 0) {
        int choice = parse_choice(text, providers, COUNT_OF(providers));
        if (choice < 0)
            return refuse(name, text, "auto, cpu, cuda or opencl", error);
        options->provider = (provider_choice)choice;
    } else if (strcmp(name, "optimize") == 0) {
        int choice = parse_choice(text, optimize_names, COUNT_OF(optimize_names));
        if (choice < 0)
            return refuse(name, text, "none, basic or all", error);
        options->optimize = (optimize_level)choice;
    } else if (strcmp(name, "format") == 0) {
        static const char *const formats[] = {"auto", "engine", "onnx"};
        int choice = parse_choice(text, formats, COUNT_OF(formats));
        if (choice < 0)
            return refuse(name, text, "auto, engine or onnx", error);
        options->format = (build_format)choice;
    } else if (strcmp(name, "precision") == 0) {
        static const char *const precisions[] = {"fp32", "fp16", "bf16", "fp8", "int8", "int4"};
        int choice = parse_choice(text, precisions, COUNT_OF(precisions));
        if (choice < 0)
            return refuse(name, text, "fp32, fp16, bf16, fp8, int8 or int4", error);
        options->precision = (precision)choice;
    } else if (strcmp(name, "device") == 0) {
        int64_t number;
        if (!parse_count(text, INT32_MAX, &number))
            return refuse(name, text, "a device's number, from 0", error);
        options->device = (int)number;
    } else if (strcmp(name, "tactics") == 0) {
        if (!parse_tactics(text, &options->excluded_tactics))
            return refuse(
                name, text,
                "all, or some of tiled, mma, cublaslt and cudnn, such as 'mma,tiled' or '-cudnn'",
                error);
    } else if (strcmp(name, "tf32") == 0) {
        int64_t is_on;
        if (!parse_count(text, 1, &is_on))
            return refuse(name, text, "0 or 1", error);
        options->allows_tf32 = is_on;
    } else if (strcmp(name, "memory_limit") == 0) {
        if (!parse_bytes(text, &options->memory_limit))
            return refuse(name, text, "a size such as 2GB, or 0 for no limit", error);
    } else if (strcmp(name, "data_folder") == 0) {
        const char *folder = arena_format(&options->memory, "%s", text);
        if (!folder)
            return fail_memory(error);
        options->data_folder = folder;
    } else if (strcmp(name, "plugin") == 0) {
        return add_plugin(options, text, error);
    } else if (strncmp(name, HINT_PREFIX, strlen(HINT_PREFIX)) == 0) {
        return add_hint(options, name, text, error);
    } else {
        return run_settings_set(&options->run, name, text, error);
    }
    return SARD_OK;
}
