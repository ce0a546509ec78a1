/* The public functions for options. */
#include "session/options.h"

#include "api/require.h"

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
