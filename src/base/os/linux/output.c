#include "base/os/output.h"

FILE *output_open_function(output_function *function, void *user) {
    return fopencookie(user, "w", (cookie_io_functions_t){.write = function});
}
