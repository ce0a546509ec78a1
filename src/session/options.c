/* The table of options. To add one, give sard_options or run_settings a field whose zero is the
 * default, add a row below, and run `make docs`. The command and Python then take it too. */
#include "session/options.h"

#include "base/checked.h"
#include "base/os/machine.h"
#include "base/text.h"
#include "base/thread_pool.h"
#include "gpu/tactics/tactic.h"
#include "ops/plugin/plugin.h"
#include "session/model_files.h"
#include "session/overrides.h"
#include "session/samples.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

typedef struct option option;

/* An option as the caller gave it. */
typedef struct setting {
    const option *row;
    const char *name, *text;
    arena *memory; /* for what the field will point to; NULL for the options of a context */
} setting;

struct option {
    sard_option listed;
    /* Writes the field, or leaves it alone and returns SARD_INVALID_ARGUMENT or, if the arena
     * fails, SARD_OUT_OF_MEMORY. */
    sard_status (*parse)(const setting *given, void *field);
    size_t offset;        /* in run_settings if a context may change it, else in sard_options */
    const char *expected; /* completes "but must be" */
    const char *const *choices; /* for parse_choice; they end with NULL */
};

/* Reads a number from 0 to `most`, and moves past it. */
static bool read_count(const char **cursor, int64_t most, int64_t *count) {
    char *end;
    errno = 0;
    *count = strtoll(*cursor, &end, 10);
    bool is_valid = end != *cursor && errno == 0 && *count >= 0 && *count <= most;
    *cursor = end;
    return is_valid;
}

static bool is_count(const char *cursor, int64_t most, int64_t *count) {
    return read_count(&cursor, most, count) && !*cursor;
}

/* The index of the word among the choices, or -1. They end at `count` or at a NULL. */
static int find_word(const char *word, size_t length, const char *const *choices, int count) {
    for (int i = 0; i < count && choices[i]; i++)
        if (word_matches(choices[i], word, length))
            return i;
    return -1;
}

static sard_status parse_switch(const setting *given, void *field) {
    int64_t is_on;
    if (!is_count(given->text, 1, &is_on))
        return SARD_INVALID_ARGUMENT;
    *(bool *)field = is_on;
    return SARD_OK;
}

static sard_status parse_int(const setting *given, void *field) {
    int64_t number;
    if (!is_count(given->text, INT32_MAX, &number))
        return SARD_INVALID_ARGUMENT;
    *(int *)field = (int)number;
    return SARD_OK;
}

/* The field is an enum whose values are in the order of the row's choices. */
static sard_status parse_choice(const setting *given, void *field) {
    int choice = find_word(given->text, strlen(given->text), given->row->choices, INT32_MAX);
    if (choice < 0)
        return SARD_INVALID_ARGUMENT;
    *(int *)field = choice;
    return SARD_OK;
}

static sard_status parse_text(const setting *given, void *field) {
    const char *copy = arena_format(given->memory, "%s", given->text);
    if (!copy)
        return SARD_OUT_OF_MEMORY;
    *(const char **)field = copy;
    return SARD_OK;
}

static sard_status parse_seconds(const setting *given, void *field) {
    char *end;
    double seconds = number_parse(given->text, &end);
    if (end == given->text || *end || !(seconds >= 0))
        return SARD_INVALID_ARGUMENT;
    *(double *)field = seconds;
    return SARD_OK;
}

static sard_status parse_seed(const setting *given, void *field) {
    char *end;
    errno = 0;
    int64_t number = strtoll(given->text, &end, 10);
    if (end == given->text || *end || errno != 0)
        return SARD_INVALID_ARGUMENT;
    *(optional_seed *)field = (optional_seed){.is_set = true, .number = number};
    return SARD_OK;
}

static sard_status parse_address(const setting *given, void *field) {
    char *end;
    errno = 0;
    uintptr_t address = strtoull(given->text, &end, 0);
    if (*given->text < '0' || *given->text > '9' || *end || errno != 0)
        return SARD_INVALID_ARGUMENT;
    *(void **)field = (void *)address;
    return SARD_OK;
}

/* KB, MB and GB count in 1024s, as sizes of memory usually do. */
static sard_status parse_bytes(const setting *given, void *field) {
    static const char *const endings[] = {"", "B", "iB"};
    static const char prefixes[] = "KMGT";
    char *unit;
    double number = number_parse(given->text, &unit);
    if (unit == given->text)
        return SARD_INVALID_ARGUMENT;
    unit += strspn(unit, " ");
    const char *prefix = *unit ? strchr(prefixes, *unit & ~0x20) : NULL;
    if (prefix && *prefix) {
        number *= (double)((int64_t)1 << 10 * (prefix - prefixes + 1));
        unit++;
    }
    if (!(number == 0 || (number >= 1 && number < 0x1p62)) ||
        find_word(unit, strlen(unit), endings, COUNT_OF(endings)) < 0)
        return SARD_INVALID_ARGUMENT;
    *(size_t *)field = (size_t)number;
    return SARD_OK;
}

/* Parses names with commas between them. Plain names allow only those tactics, and a name after a
 * minus excludes that one. */
static sard_status parse_tactics(const setting *given, void *field) {
    unsigned named = 0, removed = 0;
    for (const char *cursor = given->text; *(cursor += strspn(cursor, ", ")) != 0;) {
        unsigned *list = *cursor == '-' ? &removed : &named;
        cursor += list == &removed;
        size_t length = strcspn(cursor, ", ");
        int choice = find_word(cursor, length, tactic_names, TACTIC_COUNT);
        if (choice < 0 && !word_matches("all", cursor, length))
            return SARD_INVALID_ARGUMENT;
        *list |= choice < 0 ? ~0U : 1U << choice;
        cursor += length;
    }
    if (!named && !removed)
        return SARD_INVALID_ARGUMENT;
    *(unsigned *)field = (named ? ~named : 0) | removed;
    return SARD_OK;
}

const char *const provider_names[] = {"auto", "cpu", "cuda", "opencl"};

int provider_find(const char *name, size_t length) {
    return find_word(name, length, provider_names, COUNT_OF(provider_names));
}

/* Parses names with commas between them. A GPU's may have a device number, as in cuda:1. */
static sard_status parse_providers(const setting *given, void *field) {
    provider_list list = {0};
    const char *cursor = given->text;
    do {
        cursor += strspn(cursor, " ");
        size_t length = strcspn(cursor, ",: ");
        int kind = provider_find(cursor, length);
        int64_t number = -1;
        cursor += length;
        if (kind < 0 || list.count == COUNT_OF(list.entries))
            return SARD_INVALID_ARGUMENT;
        if (*cursor == ':' && (kind == PROVIDER_CUDA || kind == PROVIDER_OPENCL)) {
            cursor++;
            if (!read_count(&cursor, INT32_MAX, &number))
                return SARD_INVALID_ARGUMENT;
        }
        list.entries[list.count++] = (provider_entry){.kind = kind, .device = (int)number};
        cursor += strspn(cursor, " ");
    } while (*cursor++ == ',');
    if (cursor[-1] != 0)
        return SARD_INVALID_ARGUMENT;
    *(provider_list *)field = list;
    return SARD_OK;
}

const char *const hint_prefixes[] = {"shape:", "min_shape:", "max_shape:"};

sard_status hint_check(const shape_hint *hint, const sard_port *port, sard_error *error) {
    bool fits = port->rank < 0 || port->rank == hint->rank;
    for (int axis = 0; fits && axis < port->rank; axis++)
        fits = port->shape[axis] < 0 || port->shape[axis] == hint->shape[axis];
    if (!fits)
        return fail(error, SARD_INVALID_ARGUMENT,
                    "input '%s' cannot have the shape %s: the model fixes it as %s", port->name,
                    SHAPE_OF(hint), SHAPE_OF(port));
    return SARD_OK;
}

const shape_hint *hint_find(const shape_hint *latest, const char *input, int rank) {
    while (latest && strcmp(latest->input, input) != 0)
        latest = latest->next;
    return latest && latest->rank == rank ? latest : NULL;
}

static sard_status parse_hint(const setting *given, void *field) {
    shape_hint **hints = field, hint = {.next = *hints};
    for (const char *cursor = given->text; *cursor; hint.rank++) {
        bool is_separated = hint.rank == 0 || *cursor++ == 'x';
        if (!is_separated || hint.rank == MAX_RANK ||
            !read_count(&cursor, MAX_ELEMENTS, &hint.shape[hint.rank]))
            return SARD_INVALID_ARGUMENT;
    }
    hint.input = arena_format(given->memory, "%s", strchr(given->name, ':') + 1);
    shape_hint *copy = hint.input ? arena_copy(given->memory, &hint, sizeof hint) : NULL;
    if (!copy)
        return SARD_OUT_OF_MEMORY;
    *hints = copy;
    return SARD_OK;
}

#define AXIS_PREFIX "fix_axis:"
#define DENOTATION_PREFIX "fix_denotation:"

static sard_status parse_fixed_axis(const setting *given, void *field) {
    fixed_axis axis = {.label = strchr(given->name, ':') + 1,
                       .is_denotation =
                           strncmp(given->name, AXIS_PREFIX, strlen(AXIS_PREFIX)) != 0};
    if (!is_count(given->text, MAX_ELEMENTS, &axis.size))
        return SARD_INVALID_ARGUMENT;
    return overrides_fix_axis(field, given->memory, axis) ? SARD_OK : SARD_OUT_OF_MEMORY;
}

static sard_status parse_nchwc_block(const setting *given, void *field) {
    model_overrides **overrides = field;
    int64_t block;
    if (!is_count(given->text, 16, &block) || (block != 8 && block != 16))
        return SARD_INVALID_ARGUMENT;
    if (!overrides_start(overrides, given->memory))
        return SARD_OUT_OF_MEMORY;
    (*overrides)->nchwc_block = (int)block;
    return SARD_OK;
}

static sard_status parse_plugin(const setting *given, void *field) {
    const plugin_setting **plugins = field;
    plugin_setting added = {.next = *plugins,
                            .path = arena_format(given->memory, "%s", given->text)};
    const plugin_setting *copy =
        added.path ? arena_copy(given->memory, &added, sizeof added) : NULL;
    if (!copy)
        return SARD_OUT_OF_MEMORY;
    *plugins = copy;
    return SARD_OK;
}

const char *const optimize_names[] = {"none", "basic", "all", NULL};

static const sard_options defaults = {.optimize = OPTIMIZE_ALL};

static const option rows[] = {
    {.listed = {.name = "provider",
                .flag = "--provider",
                .placeholder = "LIST",
                .default_text = "auto",
                .help = "auto, cpu, cuda or opencl, or a list to try, such as cuda:1,cpu"},
     .parse = parse_providers,
     .offset = offsetof(sard_options, providers),
     .expected = "auto, cpu, cuda or opencl, or a list of up to 8 such as 'cuda:1,cpu'"},
    {.listed = {.name = "device",
                .flag = "--device",
                .placeholder = "N",
                .default_text = "0",
                .help = "The number of the provider's device"},
     .parse = parse_int,
     .offset = offsetof(sard_options, device),
     .expected = "a device's number, from 0"},
    {.listed = {.name = "threads",
                .flag = "--threads",
                .placeholder = "N",
                .default_text = "0",
                .help = "The most threads for a run; 0 is one for each physical core",
                .scope = SARD_OPTION_CONTEXT},
     .parse = parse_int,
     .offset = offsetof(run_settings, threads),
     .expected = "a whole number, or 0 for every processor"},
    {.listed = {.name = "shape:NAME",
                .flag = "--shape",
                .placeholder = "SIZES",
                .help = "An input's expected shape, such as 1x3x224x224",
                .repeats = 1},
     .parse = parse_hint,
     .offset = offsetof(sard_options, hints[HINT_EXPECTED]),
     .expected = "sizes such as 1x3x224x224"},
    {.listed = {.name = "min_shape:NAME",
                .placeholder = "SIZES",
                .help = "An input's smallest likely shape, for CUDA to tune for; never a limit",
                .repeats = 1},
     .parse = parse_hint,
     .offset = offsetof(sard_options, hints[HINT_SMALLEST]),
     .expected = "sizes such as 1x3x224x224"},
    {.listed = {.name = "max_shape:NAME",
                .placeholder = "SIZES",
                .help = "An input's largest likely shape, for CUDA to tune for; never a limit",
                .repeats = 1},
     .parse = parse_hint,
     .offset = offsetof(sard_options, hints[HINT_LARGEST]),
     .expected = "sizes such as 32x3x224x224"},
    {.listed = {.name = AXIS_PREFIX "NAME",
                .placeholder = "N",
                .help = "The only size that the inputs' axes of this name may have",
                .repeats = 1},
     .parse = parse_fixed_axis,
     .offset = offsetof(sard_options, overrides),
     .expected = "a size, from 0"},
    {.listed = {.name = DENOTATION_PREFIX "NAME",
                .placeholder = "N",
                .help = "The only size for the axes of this denotation, such as DATA_BATCH",
                .repeats = 1},
     .parse = parse_fixed_axis,
     .offset = offsetof(sard_options, overrides),
     .expected = "a size, from 0"},
    {.listed = {.name = "optimize",
                .flag = "--optimize",
                .placeholder = "LEVEL",
                .default_text = "all",
                .help = "none (plain kernels), basic (no fusion or Winograd) or all"},
     .parse = parse_choice,
     .offset = offsetof(sard_options, optimize),
     .expected = "none, basic or all",
     .choices = optimize_names},
    {.listed = {.name = "memory_limit",
                .flag = "--memory-limit",
                .placeholder = "SIZE",
                .default_text = "0",
                .help = "The most memory for a model and its runs, such as 2GB; 0 is no limit"},
     .parse = parse_bytes,
     .offset = offsetof(sard_options, memory_limit),
     .expected = "a size such as 2GB, or 0 for no limit"},
    {.listed = {.name = "gpu_memory_limit",
                .placeholder = "SIZE",
                .default_text = "0",
                .help = "A memory limit that holds only if a GPU is chosen"},
     .parse = parse_bytes,
     .offset = offsetof(sard_options, gpu_memory_limit),
     .expected = "a size such as 2GB, or 0 for no limit"},
    {.listed = {.name = "map_weights",
                .flag = "--map-weights",
                .default_text = "0",
                .help = "Map engines and external data, which nobody may then write into"},
     .parse = parse_switch,
     .offset = offsetof(sard_options, maps_weights),
     .expected = "0 or 1"},
    {.listed = {.name = "timeout",
                .flag = "--timeout",
                .placeholder = "SECONDS",
                .default_text = "0",
                .help = "The most time for a run; 0 is no limit",
                .scope = SARD_OPTION_CONTEXT},
     .parse = parse_seconds,
     .offset = offsetof(run_settings, timeout),
     .expected = "a number of seconds, or 0 for no limit"},
    {.listed = {.name = "plugin",
                .flag = "--plugin",
                .placeholder = "LIBRARY",
                .help = "A library of custom operators",
                .repeats = 1},
     .parse = parse_plugin,
     .offset = offsetof(sard_options, plugins)},
    {.listed = {.name = "seed",
                .placeholder = "N",
                .help = "Make the random operators that have no seed of their own repeatable"},
     .parse = parse_seed,
     .offset = offsetof(sard_options, seed),
     .expected = "a whole number that fits 64 bits"},
    {.listed = {.name = "tactics",
                .placeholder = "LIST",
                .default_text = "all",
                .help = "CUDA's ways to multiply: some of tiled, mma, cublaslt and cudnn, or those "
                        "to leave out, such as -cudnn"},
     .parse = parse_tactics,
     .offset = offsetof(sard_options, excluded_tactics),
     .expected = "all, or some of tiled, mma, cublaslt and cudnn, such as 'mma,tiled' or '-cudnn'"},
    {.listed = {.name = "tactic_variant",
                .placeholder = "N",
                .default_text = "0",
                .help = "For diagnosis: time no tactic, and use this variant where one takes it"},
     .parse = parse_int,
     .offset = offsetof(sard_options, tactic_variant),
     .expected = "a whole number, or 0 to time the variants"},
    {.listed = {.name = "tf32",
                .default_text = "0",
                .help = "Let CUDA round the factors of float32 products to TF32"},
     .parse = parse_switch,
     .offset = offsetof(sard_options, allows_tf32),
     .expected = "0 or 1"},
    {.listed = {.name = "cuda_graph_capture",
                .default_text = "0",
                .help = "Let runs capture cuBLASLt's and cuDNN's launches, which makes "
                        "cudaDeviceSynchronize fail in other threads meanwhile"},
     .parse = parse_switch,
     .offset = offsetof(sard_options, may_capture),
     .expected = "0 or 1"},
    {.listed = {.name = "data_folder",
                .placeholder = "FOLDER",
                .help = "Where a model that is given as bytes finds its external data"},
     .parse = parse_text,
     .offset = offsetof(sard_options, data_folder)},
    {.listed = {.name = "nchwc_block",
                .placeholder = "N",
                .help = "The channels in a block of a model that ONNX Runtime saved, if it does "
                        "not show them"},
     .parse = parse_nchwc_block,
     .offset = offsetof(sard_options, overrides),
     .expected = "8 or 16"},
    {.listed = {.name = "stream",
                .placeholder = "ADDRESS",
                .default_text = "0",
                .help = "The CUDA stream to run on; 0 is one of the context's own",
                .scope = SARD_OPTION_CONTEXT},
     .parse = parse_address,
     .offset = offsetof(run_settings, borrowed_stream),
     .expected = "the address of a CUDA stream, or 0 for none"},
    {.listed = {.name = "profile",
                .default_text = "0",
                .help = "Record the time of every step",
                .scope = SARD_OPTION_CONTEXT},
     .parse = parse_switch,
     .offset = offsetof(run_settings, profile),
     .expected = "0 or 1"},
    {.listed = {.name = "time_device",
                .default_text = "0",
                .help = "Time each run on a CUDA device's clock, for sard_context_device_time",
                .scope = SARD_OPTION_CONTEXT},
     .parse = parse_switch,
     .offset = offsetof(run_settings, times_device),
     .expected = "0 or 1"},
    {.listed = {.name = "grow_caches",
                .default_text = "0",
                .help = "Let key-value caches grow in place, as sard_run describes",
                .scope = SARD_OPTION_CONTEXT},
     .parse = parse_switch,
     .offset = offsetof(run_settings, grow_caches),
     .expected = "0 or 1"},
    {.listed = {.name = "flush_subnormals",
                .default_text = "0",
                .help = "Let the CPU take subnormal numbers as 0 during a run",
                .scope = SARD_OPTION_CONTEXT},
     .parse = parse_switch,
     .offset = offsetof(run_settings, flushes_subnormals),
     .expected = "0 or 1"},
    {.listed = {.name = "format",
                .placeholder = "NAME",
                .default_text = "auto",
                .help = "What to write: engine, onnx, or auto to go by the path",
                .scope = SARD_OPTION_BUILD},
     .parse = parse_choice,
     .offset = offsetof(sard_options, format),
     .expected = "auto, engine or onnx",
     .choices = (const char *const[]){"auto", "engine", "onnx", NULL}},
    {.listed = {.name = "precision",
                .placeholder = "NAME",
                .default_text = "fp32",
                .help = "What to convert to: fp32, fp16, bf16, fp8, int8 or int4",
                .scope = SARD_OPTION_BUILD},
     .parse = parse_choice,
     .offset = offsetof(sard_options, precision),
     .expected = "fp32, fp16, bf16, fp8, int8 or int4",
     .choices = (const char *const[]){"fp32", "fp16", "bf16", "fp8", "int8", "int4", NULL}},
    {.listed = {.name = "note",
                .placeholder = "TEXT",
                .help = "A text for an engine to keep, which sard_engine_options gives back",
                .scope = SARD_OPTION_BUILD},
     .parse = parse_text,
     .offset = offsetof(sard_options, note)},
};

const sard_option *option_at(size_t index) {
    return index < COUNT_OF(rows) ? &rows[index].listed : NULL;
}

/* In a listed name, what follows a colon stands for any text. */
static const option *find_option(const char *name) {
    for (const option *row = rows; row < rows + COUNT_OF(rows); row++)
        if (strncmp(name, row->listed.name, strcspn(row->listed.name, ":") + 1) == 0)
            return row;
    return NULL;
}

/* `options` is NULL for a context, which has only `run`. */
static sard_status set(sard_options *options, run_settings *run, const char *name, const char *text,
                       sard_error *error) {
    const option *row = find_option(name);
    if (!row)
        return fail(error, SARD_INVALID_ARGUMENT, "there is no option '%s'", name);
    char *owner = row->listed.scope == SARD_OPTION_CONTEXT ? (char *)run : (char *)options;
    if (!owner)
        return fail(error, SARD_INVALID_ARGUMENT,
                    "the option '%s' cannot change once a model is loaded", name);
    setting given = {
        .row = row, .name = name, .text = text, .memory = options ? &options->memory : NULL};
    sard_status status = row->parse(&given, owner + row->offset);
    if (status == SARD_INVALID_ARGUMENT)
        return fail(error, status, "the option '%s' is '%s', but must be %s", name, text,
                    row->expected);
    return status == SARD_OK ? SARD_OK : fail_memory(error);
}

sard_status options_set(sard_options *options, const char *name, const char *text,
                        sard_error *error) {
    return set(options, &options->run, name, text, error);
}

sard_status run_settings_set(run_settings *settings, const char *name, const char *text,
                             sard_error *error) {
    return set(NULL, settings, name, text, error);
}

int run_settings_threads(const run_settings *settings) {
    return (int)min_i64(settings->threads ? settings->threads : machine_processors(), MAX_THREADS);
}

const sard_options *options_or_defaults(const sard_options *options) {
    return options ? options : &defaults;
}

import_options options_for_import(const sard_options *options, bool opens_defaults) {
    return (import_options){.data_folder = options->data_folder,
                            .opens_defaults = opens_defaults,
                            .plugins = options->plugins,
                            .attached = options->attached,
                            .overrides = options->overrides,
                            .maps_weights = options->maps_weights,
                            .on_file = options->files ? model_files_note : NULL,
                            .user = options->files};
}

sard_status options_create(sard_options **result, sard_error *error) {
    *result = memory_allocate(NULL, sizeof **result);
    if (!*result)
        return fail_memory(error);
    **result = defaults;
    return SARD_OK;
}

void options_destroy(sard_options *options) {
    if (!options)
        return;
    for (const sample *next = options->samples; next; next = next->next)
        sample_release(next);
    overrides_release(options->overrides);
    arena_destroy(&options->memory);
    memory_free(options);
}

sard_status options_add_sample(sard_options *options, const tensor *const *inputs,
                               size_t input_count, sard_error *error) {
    sample *added;
    TRY(sample_create(&options->memory, inputs, input_count, &added, error));
    *(options->samples ? &options->last_sample->next : &options->samples) = added;
    options->last_sample = added;
    return SARD_OK;
}
