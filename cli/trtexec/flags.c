#include "trtexec/flags.h"

#include "frontend/console.h"

#include <stdlib.h>
#include <string.h>

bool named_item_next(const char **cursor, named_item *item) {
    const char *start = *cursor, *colon, *end;
    bool is_quoted = *start == '\'';
    if (is_quoted) {
        const char *quote = strchr(start + 1, '\'');
        if (!quote || quote[1] != ':')
            return false;
        colon = quote + 1;
        end = colon + strcspn(colon, ",");
    } else {
        end = start + strcspn(start, ",");
        colon = memrchr(start, ':', (size_t)(end - start));
    }
    if (!colon || colon - start <= 2 * is_quoted || colon + 1 == end)
        return false;
    *item = (named_item){.name = start + is_quoted,
                         .text = colon + 1,
                         .name_length = (int)(colon - start) - 2 * is_quoted,
                         .text_length = (int)(end - colon) - 1};
    *cursor = end + (*end == ',');
    return true;
}

static bool number_next(const char **cursor, double most, double *number) {
    char *end;
    *number = strtod(*cursor, &end);
    if (end == *cursor || !(*number >= 0 && *number <= most) || (*end && *end != ','))
        return false;
    *cursor = end + (*end == ',');
    return true;
}

bool percentile_next(const char **cursor, double *percent) {
    return number_next(cursor, 100, percent);
}

static const char *check_percentiles(const char *value) {
    for (double percent; percentile_next(&value, &percent);) {
    }
    return *value ? "numbers from 0 to 100, such as 90,95,99" : NULL;
}

static const char *check_time(const char *value) {
    double number;
    return number_next(&value, 1e9, &number) && !*value ? NULL : "a number that is not negative";
}

static bool is_shape(const named_item *item) {
    const char *end = item->text + item->text_length;
    if (item->text_length == 6 && memcmp(item->text, "scalar", 6) == 0)
        return true;
    for (const char *cursor = item->text;; cursor++) {
        size_t digits = strspn(cursor, "0123456789");
        cursor += digits;
        if (digits == 0 || digits > 18 || cursor == end || *cursor != 'x')
            return digits > 0 && digits <= 18 && cursor == end;
    }
}

static const char *check_shapes(const char *value) {
    bool is_valid = true;
    for (named_item item; named_item_next(&value, &item);)
        is_valid &= is_shape(&item);
    return is_valid && !*value ? NULL : "NAME:SIZES,..., such as image:1x3x224x224";
}

static const char *check_files(const char *value) {
    for (named_item item; named_item_next(&value, &item);) {
    }
    return *value ? "NAME:FILE,..." : NULL;
}

static const char *check_streams(const char *value) {
    return check_positive_count(value) || strtoul(value, NULL, 10) > 256 ? "a number from 1 to 256"
                                                                         : NULL;
}

const flag trtexec_flags[] = {
    {"--onnx", "FILE", "The model to build from", .excludes = "--loadEngine"},
    {"--saveEngine", "FILE", "Write the engine here"},
    {"--loadEngine", "FILE", "Run this engine"},
    {"--skipInference", NULL, "Build or load, and do not run", .alias = "--buildOnly"},
    {"--shapes", "LIST", "The shapes to run, such as image:1x3x224x224,mask:1x8", check_shapes},
    {"--optShapes", "LIST", "The shapes to tune for; all others still run", check_shapes},
    {"--minShapes", "LIST", "The smallest shapes to tune for; never a limit", check_shapes},
    {"--maxShapes", "LIST", "The largest shapes to tune for; never a limit", check_shapes},
    {"--warmUp", "MS", "The least time to run before timing (default 200)", check_time},
    {"--duration", "SECONDS", "The least time to measure for (default 3)", check_time},
    {"--iterations", "N", "The least number of timed runs of each stream (default 10)",
     check_count},
    {"--percentile", "LIST", "The percentiles to report (default 90,95,99)", check_percentiles},
    {"--infStreams", "N", "Callers that run at the same time (default 1)", check_streams,
     .alias = "--streams"},
    {"--threads", "[N]", "As below. Alone, as in TensorRT: each stream has a thread anyway",
     .bare = "0"},
    {"--fp16", NULL, "Convert the model to this precision; of several, the narrowest counts"},
    {"--bf16", NULL, "Likewise"},
    {"--fp8", NULL, "Likewise"},
    {"--int4", NULL, "Likewise"},
    {"--int8", NULL, "Likewise; without calibration it narrows only the weights"},
    {"--calibrateOnInputs", NULL, "Calibrate --int8 on the timed inputs, to time integer products"},
    {"--best", NULL,
     "The same as --fp16, on tensor cores; a run that overflows is repeated in float32"},
    {"--stronglyTyped", NULL, "Keep the model's own types, whatever other flags say"},
    {"--includeDataTransfers", NULL, "Time the copies to and from a GPU (default)"},
    {"--noDataTransfers", NULL, "Leave those copies out of the timed runs"},
    {"--useCudaGraph", NULL,
     "Keep one CUDA graph also where a library has to be captured in a run"},
    {"--loadInputs", "LIST", "Files of raw bytes for inputs, as NAME:FILE,...", check_files},
    {"--dumpOutput", NULL, "Print the last run's outputs"},
    {"--exportOutput", "FILE", "Write them as JSON"},
    {"--exportTimes", "FILE", "Write the time of each run as JSON"},
    {"--dumpProfile", NULL, "Print the time of each step, from separate runs"},
    {"--exportProfile", "FILE", "Write those times as JSON"},
    {"--dumpLayerInfo", NULL, "Print the steps"},
    {"--exportLayerInfo", "FILE", "Write them as JSON"},
    {"--staticPlugins", "LIBRARY", "A library of custom operators; repeatable",
     .alias = "--plugins"},
    {"--allowGPUFallback"},
    {"--avgRuns", "N"},
    {"--avgTiming", "N"},
    {"--builderOptimizationLevel", "N"},
    {"--calib", "FILE"},
    {"--directIO"},
    {"--explicitBatch"},
    {"--hardwareCompatibilityLevel", "MODE"},
    {"--inputIOFormats", "LIST"},
    {"--layerOutputTypes", "LIST"},
    {"--layerPrecisions", "LIST"},
    {"--maxAuxStreams", "N"},
    {"--memPoolSize", "LIST"},
    {"--noBuilderCache"},
    {"--noCudaGraph"},
    {"--noTF32"},
    {"--outputIOFormats", "LIST"},
    {"--precisionConstraints", "MODE"},
    {"--profilingVerbosity", "MODE"},
    {"--separateProfileRun"},
    {"--sparsity", "MODE"},
    {"--tacticSources", "LIST"},
    {"--timingCacheFile", "FILE"},
    {"--useSpinWait"},
    {"--versionCompatible"},
    {"--workspace", "N"},
    {0},
};

/* When several precisions are asked for, the first in this list wins. */
static const struct {
    const char *flag, *precision;
} precisions[] = {{"--int4", "int4"}, {"--int8", "int8"}, {"--fp8", "fp8"},
                  {"--fp16", "fp16"}, {"--best", "fp16"}, {"--bf16", "bf16"}};

sard_status trtexec_check_usage(const arguments *given, sard_error *error) {
    if (!arguments_value(given, "--onnx") && !arguments_value(given, "--loadEngine"))
        return fail(error, SARD_INVALID_ARGUMENT, "--onnx or --loadEngine is missing");
    if (arguments_value(given, "--calibrateOnInputs") && !trtexec_converts_to_int8(given))
        return fail(
            error, SARD_INVALID_ARGUMENT,
            "--calibrateOnInputs needs --onnx and --int8, without --int4 or --stronglyTyped");
    return SARD_OK;
}

const char *trtexec_precision(const arguments *given) {
    if (arguments_value(given, "--stronglyTyped") || !arguments_value(given, "--onnx"))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(precisions); i++)
        if (arguments_value(given, precisions[i].flag))
            return precisions[i].precision;
    return NULL;
}

bool trtexec_converts_to_int8(const arguments *given) {
    const char *precision = trtexec_precision(given);
    return precision && strcmp(precision, "int8") == 0;
}

void trtexec_warn(const arguments *given) {
    for (const flag *entry = trtexec_flags; entry->name; entry++)
        if (!entry->help && arguments_value(given, entry->name))
            console_line(stderr, "warning: %s has no effect in Sard", entry->name);
    const char *chosen = trtexec_precision(given);
    for (size_t i = 0; i < COUNT_OF(precisions); i++)
        if (arguments_value(given, precisions[i].flag) &&
            (!chosen || strcmp(chosen, precisions[i].precision) != 0))
            console_line(stderr, "warning: %s has no effect: the precision is %s",
                         precisions[i].flag, chosen ? chosen : "the model's own");
    if (arguments_value(given, "--calibrateOnInputs"))
        console_line(stderr,
                     "warning: --calibrateOnInputs fits the ranges to one set of inputs, so "
                     "this engine is for timing; its answers for other inputs may be wrong");
}
