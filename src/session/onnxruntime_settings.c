/* A setting is listed here if it changes ONNX Runtime's results or the files that it writes. The
 * others tune its threads, memory, logs and checks, or choose among rewrites and kernels that all
 * compute what the model says. They are accepted, and so are unknown keys, as ONNX Runtime does.
 * docs/python.md shows this table. */
#include "session/onnxruntime_settings.h"

#include "base/text.h"
#include "ops/plugin/plugin.h"

#include <string.h>

#define OWN_PREFIX "sard."

typedef struct foreign_setting {
    const char *key;
    const char *unset;   /* the value that means the same as leaving it out */
    const char *option;  /* Sard's option of the same meaning, or else */
    const char *refusal; /* why any other value is refused */
} foreign_setting;

static const char no_ort_format[] =
    "Sard does not read or write the .ort format; use the ONNX file, or build an engine from it";
static const char no_compiled_model[] =
    "Sard writes no EPContext model; build an engine with `sard build`";
static const char no_approximation[] =
    "it makes ONNX Runtime depart from the model's arithmetic, which Sard follows; remove it";
static const char no_lower_precision[] =
    "Sard does not lower a model's precision while loading; remove the option, or convert the "
    "model with `sard build --precision`";

static const foreign_setting session_entries[] = {
    {.key = "session.model_external_initializers_file_folder_path",
     .unset = "",
     .option = "data_folder"},
    {.key = "session.set_denormal_as_zero", .unset = "0", .option = "flush_subnormals"},
    {.key = "session.load_model_format", .unset = "ONNX", .refusal = no_ort_format},
    {.key = "session.save_model_format", .unset = "ONNX", .refusal = no_ort_format},
    {.key = "ep.context_enable", .unset = "0", .refusal = no_compiled_model},
    {.key = "session.compile_only", .unset = "0", .refusal = no_compiled_model},
    {.key = "session.optimized_model_external_initializers_file_name",
     .unset = "",
     .refusal = "Sard keeps weights of up to 2 GB in the model, and writes larger ones to its path "
                "with '.data' added; remove the entry"},
    {.key = "session.disable_cpu_ep_fallback",
     .unset = "0",
     .refusal = "Sard runs on the CPU whatever a GPU cannot run; remove the entry"},
    {.key = "session.gqa_value_layout",
     .unset = "BNSH",
     .refusal = "Sard takes and gives key-value caches in the layout that the model declares"},
    {.key = "optimization.enable_gelu_approximation", .unset = "0", .refusal = no_approximation},
    {.key = "optimization.enable_cast_chain_elimination",
     .unset = "0",
     .refusal = no_approximation},
    {.key = "session.enable_quant_qdq_cleanup", .unset = "0", .refusal = no_approximation},
    {.key = "mlas.use_lut_gemm", .unset = "0", .refusal = no_approximation},
    {.key = "mlas.qnbit.force_fp32",
     .unset = "0",
     .refusal = "Sard follows the attribute accuracy_level of MatMulNBits; set that to 1 instead"},
    {.key = "session.moe.offload.min_expert_weight", .unset = "0", .refusal = no_approximation},
    {.key = "session.moe.offload.tail_substitution_threshold",
     .unset = "0",
     .refusal = no_approximation},
#ifdef __aarch64__
    {.key = "mlas.enable_gemm_fastmath_arm64_bfloat16", .unset = "0", .refusal = no_approximation},
#endif
};

static const foreign_setting provider_entries[] = {
    {.key = "gpu_mem_limit", .unset = "18446744073709551615", .option = "gpu_memory_limit"},
    {.key = "user_compute_stream", .unset = "0", .option = "stream"},
    {.key = "use_tf32", .unset = "0", .option = "tf32"},
    {.key = "enable_cuda_graph", .unset = "0", .option = "cuda_graph_capture"},
    {.key = "trt_cuda_graph_enable", .unset = "0", .option = "cuda_graph_capture"},
    {.key = "tactics", .unset = "all", .option = "tactics"},
    {.key = "trt_fp16_enable", .unset = "0", .refusal = no_lower_precision},
    {.key = "trt_bf16_enable", .unset = "0", .refusal = no_lower_precision},
    {.key = "trt_int8_enable", .unset = "0", .refusal = no_lower_precision},
    {.key = "trt_dump_ep_context_model", .unset = "0", .refusal = no_compiled_model},
};

static bool is_word(const char *word, const char *given) {
    return word_matches(word, given, strlen(given));
}

/* Returns NULL for a setting that asks for nothing. */
static const foreign_setting *find(const foreign_setting *rows, size_t count, const char *key,
                                   const char *text) {
    for (const foreign_setting *row = rows; row < rows + count; row++)
        if (strcmp(row->key, key) == 0)
            return !*text || is_word(row->unset, text) ? NULL : row;
    return NULL;
}

sard_status options_set_session_entry(sard_options *options, const char *key, const char *text,
                                      sard_error *error) {
    if (strncmp(key, OWN_PREFIX, strlen(OWN_PREFIX)) == 0)
        return options_set(options, key + strlen(OWN_PREFIX), text, error);
    const foreign_setting *row = find(session_entries, COUNT_OF(session_entries), key, text);
    if (row && row->refusal)
        return fail(error, SARD_UNSUPPORTED, "the entry %s=%s is not supported: %s", key, text,
                    row->refusal);
    plugin_setting entry = {.next = options->plugins,
                            .session_entry = {.key = arena_format(&options->memory, "%s", key),
                                              .text = arena_format(&options->memory, "%s", text)}};
    const plugin_setting *kept = arena_copy(&options->memory, &entry, sizeof entry);
    if (!kept || !entry.session_entry.key || !entry.session_entry.text)
        return fail_memory(error);
    if (row)
        TRY(options_set(options, row->option, text, error));
    options->plugins = kept;
    return SARD_OK;
}

sard_status options_set_provider_entry(sard_options *options, const char *key, const char *text,
                                       sard_error *error) {
    text = is_word("true", text) ? "1" : is_word("false", text) ? "0" : text;
    const foreign_setting *row = find(provider_entries, COUNT_OF(provider_entries), key, text);
    if (!row || row->option)
        return row ? options_set(options, row->option, text, error) : SARD_OK;
    const char *refusal = arena_format(
        &options->memory, "the provider option %s is not supported: %s", key, row->refusal);
    if (!refusal)
        return fail_memory(error);
    options->cuda_refusal = refusal;
    return SARD_OK;
}
