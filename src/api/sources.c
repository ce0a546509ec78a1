/* The public functions that read a source and give no model, and the comparison that
 * sard_verify makes. */
#include "api/require.h"
#include "engine/permanent.h"
#include "session/describe.h"
#include "session/save/build.h"
#include "session/verify/difference.h"
#include "session/verify/verify.h"

sard_status sard_build(const sard_source *source, const sard_options *options, const char *path,
                       sard_error *error) {
    REQUIRE(source);
    REQUIRE(path);
    opened_source opened;
    sard_status status = source_open(source, options, &opened, error);
    if (status == SARD_OK)
        status = source_build(&opened, path, error);
    source_close(&opened);
    return status;
}

sard_status sard_inspect(const sard_source *source, const sard_options *options, char **json,
                         sard_error *error) {
    REQUIRE(source);
    REQUIRE(json);
    opened_source opened;
    sard_status status = source_open(source, options, &opened, error);
    if (status == SARD_OK)
        status = source_inspect(&opened, json, error);
    source_close(&opened);
    return status;
}

sard_status sard_engine_options(const sard_source *source, sard_option_function *function,
                                void *user, sard_error *error) {
    REQUIRE(source);
    REQUIRE(function);
    opened_source opened;
    span rest = {0};
    sard_status status = source_open(source, NULL, &opened, error);
    if (status == SARD_OK && opened.engine)
        status = container_read(opened.engine, container_next(opened.engine, SECTION_OPTIONS, NULL),
                                &rest, error);
    for (text_pair pair; status == SARD_OK && pair_next(&rest, &pair);)
        status = function(user, pair.key, pair.text, error);
    source_close(&opened);
    return status;
}

sard_status sard_source_modified(const sard_source *source, const sard_options *options,
                                 int64_t *nanoseconds, sard_error *error) {
    REQUIRE(source);
    REQUIRE(nanoseconds);
    opened_source opened;
    sard_status status = source_open(source, options, &opened, error);
    if (status == SARD_OK)
        status = source_find_files(&opened, error);
    *nanoseconds = opened.files ? model_files_modified(opened.files) : INT64_MIN;
    source_close(&opened);
    return status;
}

sard_status sard_verify_agrees(const sard_source *source, const sard_options *options,
                               const sard_tensor *const *inputs, size_t input_count,
                               double tolerance, int *agrees, char **json, sard_error *error) {
    REQUIRE(source);
    REQUIRE(inputs || input_count == 0);
    REQUIRE(agrees);
    return source_verify(source, options, inputs, input_count, tolerance, agrees, json, error);
}

sard_status sard_verify(const sard_source *source, const sard_options *options,
                        const sard_tensor *const *inputs, size_t input_count, double tolerance,
                        char **json, sard_error *error) {
    REQUIRE(json);
    return sard_verify_agrees(source, options, inputs, input_count, tolerance, &(int){0}, json,
                              error);
}

sard_status sard_tensor_compare(const char *name, const sard_tensor *got, const sard_tensor *wanted,
                                double tolerance, char **json, sard_error *error) {
    REQUIRE(name);
    REQUIRE(got);
    REQUIRE(wanted);
    REQUIRE(json);
    return difference_report(name, got, wanted, tolerance, json, error);
}
