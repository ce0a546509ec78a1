/* Translates TensorRT's flags, builds the engine that they ask for, and loads it. */
#ifndef CLI_TRTEXEC_SETUP_H
#define CLI_TRTEXEC_SETUP_H

#include "model/session.h"

/* The command line, followed by what it means in the flags of Sard's other commands. */
typedef struct translation {
    arguments given;
    size_t borrowed_count; /* the values of later items are owned */
} translation;

/* Builds the engine if the flags ask for one, and opens the model. The caller frees the
 * translation and closes the session, after a failure too. */
sard_status trtexec_open(const arguments *given, translation *translated, session *loaded,
                         sard_error *error);

void translation_free(translation *translated);

#endif
