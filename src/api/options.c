/* The public functions for options. */
#include "session/options.h"

#include "api/require.h"
#include "session/onnxruntime_settings.h"
#include "session/overrides.h"

const sard_option *sard_option_at(size_t index) {
    return option_at(index);
}

sard_status sard_options_create(sard_options **result, sard_error *error) {
    REQUIRE(result);
    return options_create(result, error);
}

void sard_options_release(sard_options *options) {
    options_destroy(options);
}

sard_status sard_options_set(sard_options *options, const char *name, const char *text,
                             sard_error *error) {
    REQUIRE(options);
    REQUIRE(name);
    REQUIRE(text);
    return options_set(options, name, text, error);
}

void sard_options_set_fallback(sard_options *options, sard_fallback_function *function,
                               void *user) {
    options->on_fallback = function;
    options->fallback_user = user;
}

sard_status sard_options_add_sample(sard_options *options, const sard_tensor *const *inputs,
                                    size_t input_count, sard_error *error) {
    REQUIRE(options);
    REQUIRE(inputs || input_count == 0);
    return options_add_sample(options, inputs, input_count, error);
}

sard_status sard_options_add_initializer(sard_options *options, const char *name,
                                         const sard_tensor *contents, sard_error *error) {
    REQUIRE(options);
    REQUIRE(name);
    REQUIRE(contents);
    return overrides_add_initializer(&options->overrides, &options->memory, name, contents, false,
                                     error);
}

sard_status sard_options_add_external_initializer(sard_options *options, const char *name,
                                                  const sard_tensor *contents, sard_error *error) {
    REQUIRE(options);
    REQUIRE(name);
    REQUIRE(contents);
    return overrides_add_initializer(&options->overrides, &options->memory, name, contents, true,
                                     error);
}

sard_status sard_options_add_data_file(sard_options *options, const char *location,
                                       const void *data, size_t size, sard_error *error) {
    REQUIRE(options);
    REQUIRE(location);
    REQUIRE(data || size == 0);
    return overrides_add_data_file(&options->overrides, &options->memory, location, data, size,
                                   error);
}

sard_status sard_options_set_session_entry(sard_options *options, const char *key, const char *text,
                                           sard_error *error) {
    REQUIRE(options);
    REQUIRE(key);
    REQUIRE(text);
    return options_set_session_entry(options, key, text, error);
}

sard_status sard_options_set_provider_entry(sard_options *options, const char *key,
                                            const char *text, sard_error *error) {
    REQUIRE(options);
    REQUIRE(key);
    REQUIRE(text);
    return options_set_provider_entry(options, key, text, error);
}
