/* The options for loading, running and building a model. options.c has the table of their names. */
#ifndef SESSION_OPTIONS_H
#define SESSION_OPTIONS_H

#include "base/tensor.h"
#include "onnx/import.h"
#include "optimize/optimize.h"
#include "quantize/quantize.h"

typedef enum provider_choice {
    PROVIDER_AUTO,
    PROVIDER_CPU,
    PROVIDER_CUDA,
    PROVIDER_OPENCL
} provider_choice;

/* By provider_choice. */
extern const char *const provider_names[];

typedef struct provider_entry {
    provider_choice kind;
    int device; /* -1 for that of the option "device" */
} provider_entry;

/* In order of preference. An empty list stands for `auto`. */
typedef struct provider_list {
    provider_entry entries[8];
    int count;
} provider_list;

typedef enum build_format {
    FORMAT_AUTO,
    FORMAT_ENGINE,
    FORMAT_ONNX
} build_format;

/* The options that a context may change. */
typedef struct run_settings {
    int threads; /* 0 for one per processor */
    void *borrowed_stream;
    double timeout;
    bool profile, grow_caches, flushes_subnormals, times_device;
} run_settings;

typedef struct optional_seed {
    bool is_set;
    int64_t number;
} optional_seed;

typedef enum hint_kind {
    HINT_EXPECTED,
    HINT_SMALLEST,
    HINT_LARGEST,
    HINT_KINDS
} hint_kind;

/* How the name of a hint's option starts, by hint_kind. */
extern const char *const hint_prefixes[HINT_KINDS];

typedef struct shape_hint {
    struct shape_hint *next;
    const char *input;
    int rank;
    int64_t shape[MAX_RANK];
} shape_hint;

struct sard_options {
    arena memory;
    provider_list providers;
    sard_fallback_function *on_fallback;
    void *fallback_user;
    int device;
    optimize_level optimize;
    build_format format;
    unsigned excluded_tactics; /* a bit for each tactic_number */
    int tactic_variant;
    bool allows_tf32, may_capture;
    precision precision;
    sample *samples, *last_sample;
    size_t memory_limit, gpu_memory_limit;
    optional_seed seed;
    bool maps_weights;
    const char *data_folder;
    const char *note;              /* for an engine to keep, or NULL */
    shape_hint *hints[HINT_KINDS]; /* the latest first */
    const struct plugin_setting *plugins;
    model_overrides *overrides; /* NULL without any */
    const char *cuda_refusal;   /* why the model may not be loaded on CUDA, or NULL */
    struct probe *probe;        /* only sard_verify sets it; an engine must then prepare again */
    run_settings run;

    /* Only the library sets these, in its own copies. */
    const attached_model *attached; /* see import_options */
    struct model_files *files;      /* if not NULL, gets each file that is imported */
    bool records_packing;           /* see program_options */
};

/* The latest hint for the input, or NULL if there is none or it has another rank. */
const shape_hint *hint_find(const shape_hint *latest, const char *input, int rank);

/* Fails if the input cannot have the hint's shape. */
sard_status hint_check(const shape_hint *hint, const sard_port *port, sard_error *error);

/* By optimize_level. */
extern const char *const optimize_names[];

/* The provider_choice of that name, in any case, or -1. */
int provider_find(const char *name, size_t length);

/* The table of options; NULL past its end. */
const sard_option *option_at(size_t index);

sard_status options_create(sard_options **result, sard_error *error);
void options_destroy(sard_options *options);

/* After a failure, the options are as they were. */
sard_status options_set(sard_options *options, const char *name, const char *text,
                        sard_error *error);
sard_status options_add_sample(sard_options *options, const tensor *const *inputs,
                               size_t input_count, sard_error *error);

/* The defaults for NULL. */
const sard_options *options_or_defaults(const sard_options *options);

import_options options_for_import(const sard_options *options, bool opens_defaults);

/* The threads that a run with these settings uses. */
int run_settings_threads(const run_settings *settings);

/* Takes only the options that a context may change. */
sard_status run_settings_set(run_settings *settings, const char *name, const char *text,
                             sard_error *error);

#endif
