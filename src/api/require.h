/* Checks the pointers that a public function is given. */
#ifndef API_REQUIRE_H
#define API_REQUIRE_H

#include "base/error.h"

/* Fails, naming the parameter, when a pointer that the caller must give is NULL. */
#define REQUIRE(pointer)                                                                           \
    do {                                                                                           \
        if (!(pointer))                                                                            \
            return fail(error, SARD_INVALID_ARGUMENT, "%s: '%s' is NULL", __func__, #pointer);     \
    } while (0)

#endif
